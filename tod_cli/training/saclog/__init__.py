"""SaCLog (Dai et al. 2021): preview the schema, learn from easy to hard, review mistakes."""
