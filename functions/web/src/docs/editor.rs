//! Editing a doc. If someone else saves first, the script shows their text beside the writer's own, and loses neither.

use maud::html;
use serde_json::json;

use super::{Doc, title_field};
use crate::{page::Page, parts::act, view::View};

pub fn page(view: &View, doc: &Doc) -> Page {
    let fields = html! {
        input type="hidden" name="expectedUpdatedAt" value=(doc.updated_at);
        (title_field(Some(&doc.title)))
        .sides {
            // HTML drops one line break at the start of a text area.
            label.field {
                span { "Text, in Markdown" } textarea.source name="body" data-blank="text" autofocus { "\n" (doc.body) }
            }
            label.field data-conflict hidden { span { "What they saved" } textarea.source readonly {} }
        }
        p.error role="alert" {}
        .buttons { button.primary { "Save" } a.button href=(view.path) { "Cancel" } }
    };
    let form =
        act("update_doc", json!({"docId": doc.id})).then(view.path.clone()).bare_form("stack changes guarded", fields);
    Page::wide(&doc.title, html! {}, html! { #editor.column.broad data-keep { (form) } })
}
