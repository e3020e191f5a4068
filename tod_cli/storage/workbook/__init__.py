"""Reading the displayed cells of xlsx, ods, xls and xlsb workbooks."""
