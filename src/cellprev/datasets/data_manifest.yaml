# The data sets that cellprev.datasets loads. The cell types are those that each study's authors assigned.
#
# files      Each file's checksum, or null where none is known.
# downloads  The address of each file or archive. Without any, the files must be fetched by hand from `source`.
#            These addresses have not been tried.
# samples    Each sample's role in the paper's split: atlas, labelled or unlabelled.

darmanis2017_3ca:
  title: Glioblastoma of four patients, Smart-seq2, from the Curated Cancer Cell Atlas (3CA)
  source: https://www.weizmann.ac.il/sites/3CA/brain
  citation: &darmanis >-
    Darmanis S and others (2017). Single-cell RNA-seq analysis of infiltrating neoplastic cells at the migrating
    front of human glioblastoma. Cell Reports 21(5), 1399-1410. doi:10.1016/j.celrep.2017.10.030
  terms: The terms on the 3CA site apply. Cite the study and 3CA.
  units: TPM. The file's name suggests that it may be logged already, so the scale is detected on reading.
  checksums_from: The code of Ziegler and Czyż (2024).
  files:
    Cells.csv: md5:ed58a504d3cffa5f8ebf0ed81db97467
    Genes.txt: md5:8a687737e472fa23519c6f3de99d8994
    Meta-data.csv: md5:a92f45068fb53affa0d909643619c3ac
    normalized_Exp_data_TPM.mtx: md5:d356301b5e70305347c9978084620c65
  downloads: {}
  samples: &darmanis_roles
    BT_S1: atlas
    BT_S2: atlas
    BT_S4: labelled
    BT_S6: unlabelled

darmanis2017_geo:
  title: The same study's read counts, from GEO
  source: GEO, GSE84465
  citation: *darmanis
  terms: &geo Public in GEO. The submitters may hold rights in the data. Cite the study.
  units: Read counts.
  checksums_from: null
  files:
    GSE84465_GBM_All_data.csv.gz: null
    GSE84465_series_matrix.txt.gz: null
  downloads:
    GSE84465_GBM_All_data.csv.gz: https://ftp.ncbi.nlm.nih.gov/geo/series/GSE84nnn/GSE84465/suppl/GSE84465_GBM_All_data.csv.gz
    GSE84465_series_matrix.txt.gz: https://ftp.ncbi.nlm.nih.gov/geo/series/GSE84nnn/GSE84465/matrix/GSE84465_series_matrix.txt.gz
  samples: *darmanis_roles

vangalen2019:
  title: Bone marrow of 15 patients with acute myeloid leukaemia at diagnosis, and of 3 healthy donors
  source: GEO, GSE116256
  citation: van Galen P and others (2019). GEO series GSE116256.
  terms: *geo
  units: UMI counts.
  checksums_from: Copies of the GEO files in the repository zhaimaoer/GNBF6010, commit 2402e74b.
  files:
    GSM3587923_AML1012-D0.dem.txt.gz: sha256:aa8784279d53bfb802fdf9e7d5e5a4e6abb04a561cfac2bfb9ee1cd415a371b9
    GSM3587924_AML1012-D0.anno.txt.gz: sha256:51fd4a27f960103dadade846e7102b617ea4e27a859bc45a7a90f5096fbef7b3
    GSM3587925_AML210A-D0.dem.txt.gz: sha256:1578213a49071f92746e17d0f72d5ed9f5ed0246a49cccaa59ef272a0eb7be3b
    GSM3587926_AML210A-D0.anno.txt.gz: sha256:f742e440ee32e11984eda39a04954f2cf9f60ddf661bc0f3de117457d062ef95
    GSM3587927_AML314-D0.dem.txt.gz: sha256:22d91aa99eba4305590a09c1399a2dee9a28ee241a00d89420c0a76f1f8145b7
    GSM3587928_AML314-D0.anno.txt.gz: sha256:807382d4c3337bfe1d6faa1dfcc97a557eb8920ceb5f66572be8b7ec1a7ed060
    GSM3587931_AML328-D0.dem.txt.gz: sha256:50f1c364fad48bb42e27fb80217699f042a7899b91a36c13a10cff27d42c62ce
    GSM3587932_AML328-D0.anno.txt.gz: sha256:a72cf6a759c51319453882164d9acb477ca781a051abb0b0e17f73d3b1791eac
    GSM3587940_AML329-D0.dem.txt.gz: sha256:614b28178dfa8aeb4576027bf2fa91374c8e9085e21715df05ee3f0f9dcbe22f
    GSM3587941_AML329-D0.anno.txt.gz: sha256:c5d8150e09bd51bce3b773e1ca39052126b0490272f591add43a77fb0ad2410b
    GSM3587946_AML371-D0.dem.txt.gz: sha256:2f2bd05988f09ab4d708e88f0773c07f762f2c000017ed695b570f6ea14592b4
    GSM3587947_AML371-D0.anno.txt.gz: sha256:54430110630196bbf77192881dd8a6498778c96a7f0f37f5e7437bab1bb6991b
    GSM3587950_AML419A-D0.dem.txt.gz: sha256:5889a357abb780b9931f2513789ebedd26864b1c993cb9d078e16edea44b36dc
    GSM3587951_AML419A-D0.anno.txt.gz: sha256:f44c61341240f92c79e40dff7a73e0bb6dd22e3366a4925dd9379790551f19f4
    GSM3587953_AML420B-D0.dem.txt.gz: sha256:f143e1f8b47b99d66ba0100c1772be4e3643ccb2f72571b3a37d6465865e620d
    GSM3587954_AML420B-D0.anno.txt.gz: sha256:e36b3353ce8a1f4e9344b7ab1478a4def69aef5ee8efc90caa23ecd7bacb316a
    GSM3587959_AML475-D0.dem.txt.gz: sha256:94335448402a79f9ffca30afaec02097d35621ea4e2a35f616c1e1f001e626eb
    GSM3587960_AML475-D0.anno.txt.gz: sha256:b95a87184563e290f2c109fb44348df1df2941eddf2718c2ac40ff29dc4c3732
    GSM3587963_AML556-D0.dem.txt.gz: sha256:0012640049ebdf29728bc7370dbe86785766904018f6d09b46a17a900e8865a0
    GSM3587964_AML556-D0.anno.txt.gz: sha256:ab6a66399b45728ac26c0880cb640a108836e26fab1a85250c18237ed5f0f98d
    GSM3587969_AML707B-D0.dem.txt.gz: sha256:0ed54ebc170885eed2a126e134c206157326240031f04626c7811797db829cc9
    GSM3587970_AML707B-D0.anno.txt.gz: sha256:62b3b3ebfb17062418a05922c0a27e7b5f2303d3fae90c42d0b46eb78443d13c
    GSM3587980_AML722B-D0.dem.txt.gz: sha256:121dc9858bbbb02725276b406403120776b3eb376e457db8da54f904c8c26c65
    GSM3587981_AML722B-D0.anno.txt.gz: sha256:20f49ff5199560d04c060d87310f29e59b21ca9701aac081bc45d5e4e41f7ccd
    GSM3587984_AML870-D0.dem.txt.gz: sha256:ec58868ef7c995483fa0a6da2284a572a98a91ecdf6992dce6f9f1a242933ab5
    GSM3587985_AML870-D0.anno.txt.gz: sha256:1773836c24da9b596ef527b2939dbcfe80cb06c5393a608a491e5bb692cf6442
    GSM3587988_AML916-D0.dem.txt.gz: sha256:4b827e8fd42f808feeaf6b160da9c9a37dffa317f7e6c1c59f8f259be09e6e25
    GSM3587989_AML916-D0.anno.txt.gz: sha256:2f3aef4a832a0784dfd82156cc778c2b59b4f35be53a4159984a478274e94463
    GSM3587992_AML997-D0.dem.txt.gz: sha256:1c01051bd239213fe303c91d614f0431350fbd864b3b3c2dc93a7203e6d946fb
    GSM3587993_AML997-D0.anno.txt.gz: sha256:caefe5d7c776642229bc49a414cd7f28941420d291c2e584659f6a9070646544
    GSM3587996_BM1.anno.txt.gz: sha256:01659c88d5545bc2b389b8df3e9676fdd55c4ec321b7ed5974ff45dbcab5fbfe
    GSM3587996_BM1.dem.txt.gz: sha256:a3317bdaee91c06e04907ef2d73deddd32b8fc1d58a4ccdf5259b67abe40dda9
    GSM3587997_BM2.anno.txt.gz: sha256:9348fa2d03cad8f177c6eaab6dfb4c2690cac091ecdf5d311c6a16f61a7e4c41
    GSM3587997_BM2.dem.txt.gz: sha256:26cc504928eaeb4c43bf68b683620fa5bfc152fd28038c830107e481e29b0bb8
    GSM3587998_BM3.dem.txt.gz: sha256:f27b9c2f3f3a3cc4f446fd6f81f140cc4b8bbd075ce5fc4257e75a0d40a1c952
    GSM3587999_BM3.anno.txt.gz: sha256:8129e0bf71f5e85120528e04eaa210fc530e5c2dfc1a6ba6bd804bc21acf509b
  downloads:
    GSE116256_RAW.tar: https://ftp.ncbi.nlm.nih.gov/geo/series/GSE116nnn/GSE116256/suppl/GSE116256_RAW.tar
  # The paper does not use this cohort. These roles are an example, for running its workflow on real data.
  samples:
    AML1012-D0: atlas
    AML210A-D0: atlas
    AML314-D0: atlas
    AML328-D0: labelled
    AML329-D0: unlabelled
    AML371-D0: labelled
    AML419A-D0: atlas
    AML420B-D0: atlas
    AML475-D0: labelled
    AML556-D0: unlabelled
    AML707B-D0: atlas
    AML722B-D0: atlas
    AML870-D0: atlas
    AML916-D0: atlas
    AML997-D0: atlas
    BM1: atlas
    BM2: labelled
    BM3: atlas
