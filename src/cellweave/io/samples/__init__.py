"""Several samples, from a folder or a sheet, as one AnnData."""
