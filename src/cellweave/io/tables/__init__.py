"""Users' CSV and TSV files, and their join with the cells."""
