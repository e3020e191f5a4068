"""Files on disk: locations, atomic writes, decoding, and spreadsheets."""
