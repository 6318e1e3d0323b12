pub fn bench(_: &crate::bench::Figures) -> anyhow::Result<String> {
    todo!()
}
pub fn inspection(
    _: &std::path::Path,
    _: &tersec::bench::Recording,
    _: &tersec::Builder,
    _: tersec::Target,
    _: usize,
) -> anyhow::Result<String> {
    todo!()
}
