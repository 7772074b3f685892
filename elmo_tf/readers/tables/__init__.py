"""CSV, TSV, workbooks, Parquet and JSON, as rows with named columns."""
