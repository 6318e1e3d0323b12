pub struct Unscored;
impl tersec_passes::ImageScorer for Unscored {
    fn score(&mut self, _: &tersec_passes::Turn) -> Vec<tersec_passes::Score> {
        Vec::new()
    }
}
