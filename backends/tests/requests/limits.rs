//! What is refused for its size.

use tersec_backends::Document;

#[test]
fn depth_is_counted_from_the_root() {
    for key in ["messages", "metadata"] {
        let nested =
            |depth: usize| format!(r#"{{"{key}":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
        let is_read = |depth| Document::parse(&nested(depth), &Document::default()).is_ok();
        assert!(is_read(128) && !is_read(129), "{key}");
    }
}
