"""Tables as people save them: CSV, TSV and workbooks, of spectra or of lab values."""
