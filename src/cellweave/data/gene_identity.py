"""Which names mean the same gene, and which genes are mitochondrial."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cellweave.data.storable import storable_column

INDEX = "var_names"
GENE_ID = r"(?:ENS[A-Z]*|FBgn|WBGene|AT[1-5CM]G)\d"
# After any genome's name, as in GRCh38_MT-CO1. Pigs and cattle have no prefix.
_MITOCHONDRIAL = r"(?:[\w.-]+?[_-]+)?(?:MT[-.:_]\w.*)|ND[1-6]L?|COX[1-3]|ATP[68]|CYTB"
# The proteins and ribosomal RNAs of man and mouse.
_HUMAN = (
    "198888 198763 198804 198712 228253 198899 198938 198840 212907 198886 198786 198695 198727"
)
_MOUSE = "64341 64345 64351 64354 64356 64357 64358 64360 65947 64363 64367 64368 64370"
_MITOCHONDRIAL_IDS = [
    *(f"ENSG{number:0>11}" for number in f"{_HUMAN} 211459 210082".split()),
    *(f"ENSMUSG{number:0>11}" for number in f"{_MOUSE} 64337 64339".split()),
]
# Nearly every list of genes holds several of these, and no list of cells does.
_COMMON = (
    rf"{GENE_ID}.*|MT[-.:]\w+|RP[LS]\d+[AL]?|ACTB|GAPDH|MALAT1|B2M|HLA[-.]\w+|COL\d+A\d|CD\d+[A-G]"
)


def identifiers(var: pd.DataFrame) -> dict[str, pd.Series]:
    """Each way that ``var`` names its genes: the index, then any column of symbols or ids.

    Row numbers mean other genes in every file, so they count only if there is nothing else.
    """
    columns = {INDEX: var.index.to_series()}
    for name, column in var.select_dtypes(["object", "string", "category"]).items():
        if storable_column(column).nunique() > column.count() / 2:
            columns[str(name)] = column
    for name, column in var.filter(regex="(?i)entrez").select_dtypes("number").items():
        columns[str(name)] = column.convert_dtypes()
    columns = {name: without_version(column) for name, column in columns.items()}
    return {name: names for name, names in columns.items() if not is_numbering(names)} or columns


def is_numbering(names: pd.Series | pd.Index) -> bool:
    """Row numbers, perhaps of a subset. Entrez ids start higher, or run far higher."""
    text = names.astype(str)
    return bool(len(text) and text.str.fullmatch(r"\d{1,5}").all() and text.str.len().min() < 4)


def gene_symbols(var: pd.DataFrame) -> pd.Series:
    """The names that a biologist would read: the first way of naming them that is not by id."""
    columns = list(identifiers(var).values())
    readable = (n for n in columns if n.str.match(rf"{GENE_ID}|\d+$").mean() < 0.5)
    symbols = next(readable, columns[0])
    return symbols.mask(symbols.isna() | (symbols == ""), var.index.to_numpy())


def symbols_of(genes: Sequence[str] | pd.Index, var: pd.DataFrame) -> pd.Series:
    """The symbol of each of ``genes``; of a name that ``var`` repeats, its first."""
    return gene_symbols(var).groupby(level=0).first()[genes]


def aliases(var: pd.DataFrame, genes: pd.Index) -> dict[str, list[str]]:
    """The other names of ``genes``, by column, for a model to know them by. "" is no name."""
    return {
        source: names[~var.index.duplicated()].reindex(genes).fillna("").tolist()
        for source, names in identifiers(var).items()
        if source != INDEX
    }


def positions_of(genes: pd.Index, var: pd.DataFrame) -> np.ndarray:
    """Each gene's first row in ``var``, under any of its names there; -1 if it has none."""
    columns = [var.index.to_series(), *identifiers(var).values()]
    rows = {name: row for names in columns[::-1] for row, name in list(enumerate(names))[::-1]}
    return np.array([rows.get(gene, -1) for gene in genes], int)


def without_version(names: pd.Series) -> pd.Series:
    names = names.astype(str).copy()
    # Most names have no dot, which is far quicker to see than to try the pattern.
    dotted = names.str.contains(".", regex=False, na=False).to_numpy(bool)
    bare = names[dotted].str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", case=False, regex=True)
    names[dotted] = bare.to_numpy()
    return names


def lasting_form(names: pd.Series) -> pd.Series:
    """What stays of a name when R or Seurat rewrites it: HLA-DRA as HLA.DRA, 7SK as X7SK."""
    dotted = without_version(names).str.replace(r"[-_ :/()]", ".", regex=True)
    return dotted.str.replace(r"^X(\d)", r"\1", regex=True)


def is_mitochondrial(var: pd.DataFrame) -> np.ndarray:
    flags = [
        names.str.fullmatch(_MITOCHONDRIAL, case=False) | names.isin(_MITOCHONDRIAL_IDS)
        for names in identifiers(var).values()
    ]
    places = var.filter(regex=r"(?i)^(chr|chrom|chromosome(_name)?|seqnames?)$")
    flags += [
        place.astype(str).str.fullmatch("(chr)?MT?", case=False) for _, place in places.items()
    ]
    return np.any([flag.to_numpy(bool) for flag in flags], axis=0)


def look_like_genes(names: pd.Index) -> bool:
    return names[:100_000].astype(str).str.fullmatch(_COMMON, case=False).sum() >= 5


def is_transposed(cells: pd.Index, genes: pd.Index) -> bool:
    """Whether the supposed cells are genes, and the supposed genes are not."""
    if look_like_genes(genes):
        return False
    barcodes = [
        names[:1000].astype(str).str.contains("[ACGT]{8}").mean() for names in (cells, genes)
    ]
    return barcodes[0] < 0.5 and (barcodes[1] > 0.5 or look_like_genes(cells))
