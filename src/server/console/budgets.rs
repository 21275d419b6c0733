use maud::{Markup, html};
pub(super) async fn render(_: &super::view::ViewRequest, _: &crate::server::guard::Task) -> Markup { html! {} }
