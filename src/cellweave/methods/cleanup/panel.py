"""A small panel of broad human and mouse cell types. It is model-written, and not curated.

A type has one or more signatures. In each, * marks a gene that must be on, ! one that must be off,
and | joins a gene's names in the two species.
"""

PANEL = {
    "T cell": ["*CD3D|CD3E CD3G|TRAC CD2 IL7R|CD8A LTB|CCL5 LCK|CD7"],
    "NK cell": ["NKG7 GNLY|GZMA KLRD1|NCR1 PRF1 GZMB KLRF1|KLRB1C !CD3D"],
    "B cell": ["*CD79A|MS4A1 CD79B CD74 CD37 BANK1|CD19|MS4A1 !JCHAIN"],
    "plasma cell": ["*MZB1 JCHAIN|IGJ DERL3 XBP1 SDC1|TNFRSF17 CD79A !IL3RA"],
    "monocyte": [
        "*TYROBP|FCER1G CD14 LYZ|LYZ2 S100A8|S100A9|LY6C2 FCN1|VCAN CD68|CTSS !C1QC !CSF3R",
        "*TYROBP|FCER1G FCGR3A|FCGR4 MS4A7 LST1 AIF1 CD68|CTSS !C1QC",
    ],
    "macrophage": ["*C1QA|C1QB|C1QC|MSR1|MRC1 CD68 CSF1R CD163|FOLR2 TYROBP AIF1 !P2RY12"],
    "microglia": ["*P2RY12|TMEM119 CX3CR1 C1QA|C1QB CSF1R HEXB"],
    "dendritic cell": ["*CD1C|FCER1A|CLEC9A|CD209A FLT3 CLEC10A|XCR1 CD74 CST3 !CPA3"],
    "plasmacytoid dendritic cell": ["*IL3RA|LILRA4|SIGLECH TCF4 IRF8 GZMB|BST2 TSPAN13|CLEC4C"],
    "neutrophil": ["*CSF3R FCGR3B|RETNLG CXCR2 S100A8 G0S2|MMP9 !CD68"],
    "mast cell": ["*TPSAB1|TPSB2|CPA3 KIT MS4A2 HDC GATA2"],
    "platelet": ["*PPBP|ITGA2B PF4 TUBB1|GP9 GNG11 NRGN|CLU"],
    "erythroid cell": ["*HBB|HBB-BS|HBG2 HBA1|HBA-A1 ALAS2 AHSP|SLC4A1 SNCA|GYPA"],
    "endothelial cell": ["PECAM1 CDH5 CLDN5|PLVAP FLT1|KDR VWF|ESAM"],
    "fibroblast or stellate cell": ["*COL1A1|COL1A2 COL3A1 DCN|LUM PDGFRA COL6A3"],
    "pericyte, stellate or smooth muscle cell": [
        "*RGS5|MYH11 PDGFRB|TAGLN NOTCH3 ACTA2|KCNJ8 MYL9"
    ],
    "Schwann cell": ["*MPZ|NGFR SOX10 PLP1 S100B CDH19"],
    "neuron": ["SNAP25 SYT1 STMN2 RBFOX3|MYT1L GRIN1|GRIN2B|NRXN3 !KRT8 !EPCAM"],
    "astrocyte": ["*AQP4|GJA1 SLC1A3 SLC1A2 ALDH1L1|GFAP AGT|GJB6 !HES5|FOXJ1"],
    "oligodendrocyte": ["*MOG|MAG|ERMN|UGT8|UGT8A PLP1 MBP|CNP MOBP|OPALIN CLDN11|MAL"],
    "oligodendrocyte precursor": ["*PDGFRA CSPG4 OLIG1 OLIG2 SOX10 !MOG"],
    "alpha cell": ["*GCG TTR IRX2|ARX CHGB|CHGA PCSK2 GC|MAFB"],
    "beta cell": ["*INS|INS1|INS2 IAPP MAFA|NKX6-1 G6PC2|HADH CHGB|CHGA"],
    "delta cell": ["*SST *HHEX|RBP4 LEPR CHGB|CHGA ISL1"],
    "gamma cell": ["*PPY ETV1|PYY ARX CHGB|CHGA PCSK2 !GCG !INS|INS1|INS2"],
    "epsilon cell": ["*GHRL *ISL1|ARX TTR|RBP4 ACSL1|MBOAT4"],
    "acinar cell": ["*CPA1|CPA2 PRSS1|PRSS2 CTRB1 CELA3A|CELA1 CPB1"],
    "ductal cell": ["*KRT19|SOX9 CFTR|SPP1 KRT7|KRT8 ANXA4|MMP7 HNF1B|TACSTD2 !CPA1"],
}
# These are fully on only from this many of 10,000 counts, since they also leak into other cells.
HORMONES, HORMONE_LEVEL = ["GCG", "INS", "INS1", "INS2", "SST", "PPY", "GHRL"], 200
# Other organs have cells like these, so they are named only beside one of their neighbours.
COMPANY = {"ductal cell": {"acinar cell", "alpha cell", "beta cell"}}
