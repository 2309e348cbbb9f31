//! Forms and buttons that call an operation. `assets/forms.js` reads what they declare.

use maud::{Markup, html};
use serde_json::Value;

use super::icon;

pub struct Act {
    operation: &'static str,
    input: Value,
    question: Option<String>,
    then: Option<String>,
    secret: Option<&'static str>,
    follow_up: Option<Value>,
}

/// What an operation's `confirm` must be.
pub fn phrase(operation: &str) -> Option<&'static str> {
    Some(trama_mcp::operation(operation)?.policy.confirmation?.phrase)
}

/// A form's fields are added to this input.
pub fn act(operation: &'static str, input: Value) -> Act {
    Act { operation, input, question: None, then: None, secret: None, follow_up: None }
}

impl Act {
    /// With the phrase that the operation wants. The person is asked in the page's own words instead.
    pub fn confirmed(mut self) -> Self {
        self.input["confirm"] = phrase(self.operation).into();
        self
    }

    pub fn asking(self, question: impl Into<String>) -> Self {
        Self { question: Some(question.into()), ..self }
    }

    /// Where to go afterwards. `{name}` stands for a field of the output, and `{url}` alone for a whole address.
    pub fn then(self, path: String) -> Self {
        Self { then: Some(path), ..self }
    }

    /// Fields of the output to show once, with spaces between them.
    pub fn revealing(self, fields: &'static str) -> Self {
        Self { secret: Some(fields), ..self }
    }

    /// Another call, in whose input `{name}` stands for a field of this one's output.
    pub fn and(self, next: Act) -> Self {
        Self { follow_up: Some(serde_json::json!([next.operation, next.input])), ..self }
    }

    pub fn styled(self, class: &str, label: Option<&str>, content: Markup) -> Markup {
        html! {
            button type="button" class=(class) aria-label=[label] title=[label]
                data-do=(self.operation) data-input=(self.input)
                data-ask=[self.question] data-then=[self.then]
                data-secret=[self.secret] data-follow-up=[self.follow_up] { (content) }
        }
    }

    pub fn button(self, label: &str) -> Markup {
        self.styled("", None, html! { (label) })
    }

    pub fn primary(self, label: &str) -> Markup {
        self.styled("primary", None, html! { (label) })
    }

    pub fn danger(self, label: &str) -> Markup {
        self.styled("danger", None, html! { (label) })
    }

    pub fn icon_button(self, symbol: &str, label: &str) -> Markup {
        self.styled("icon-button", Some(label), icon(symbol))
    }

    /// One that brings its own buttons, whose `data-input` is added too.
    pub fn bare_form(self, class: &str, content: Markup) -> Markup {
        html! {
            form method="post" class=(class) data-do=(self.operation) data-input=(self.input)
                data-ask=[self.question] data-then=[self.then]
                data-secret=[self.secret] data-follow-up=[self.follow_up] { (content) }
        }
    }

    fn with_submit(self, class: &str, submit: &str, fields: Markup) -> Markup {
        self.bare_form(class, html! { (fields) p.error role="alert" {} .buttons { button.primary { (submit) } } })
    }

    pub fn form(self, submit: &str, fields: Markup) -> Markup {
        self.with_submit("stack", submit, fields)
    }

    /// It sends only what the person has changed, and so never undoes what someone else has changed meanwhile.
    pub fn edit_form(self, submit: &str, fields: Markup) -> Markup {
        self.with_submit("stack changes", submit, fields)
    }

    /// The same, sent as soon as a choice is made with the pointer.
    pub fn instant(self, fields: Markup) -> Markup {
        self.bare_form("instant changes", html! { (fields) (apply()) })
    }

    /// The script makes the call once for each `occasion`, while the page is in view.
    pub fn when_seen(self, occasion: impl std::fmt::Display) -> Markup {
        html! { i hidden data-seen=(occasion) data-call=(self.operation) data-input=(self.input) {} }
    }
}

/// Arrow keys pass through each choice on their way, so a choice made with them waits for this button.
fn apply() -> Markup {
    html! { button.apply { "Apply" } }
}

/// Choices that become the page's query.
pub fn filters(fields: Markup) -> Markup {
    html! { form.instant { (fields) (apply()) } }
}

pub fn field(label: &str, control: Markup) -> Markup {
    hinted(label, "", control)
}

pub fn hinted(label: &str, hint: &str, control: Markup) -> Markup {
    html! { label.field { span { (label) } (control) @if !hint.is_empty() { small { (hint) } } } }
}

/// With a value, those of one name make a list. Without, it is true or false.
pub fn check(name: &str, value: Option<&str>, is_checked: bool, label: &str, hint: &str) -> Markup {
    html! {
        label.check {
            input type="checkbox" name=(name) value=[value] checked[is_checked];
            span { (label) @if !hint.is_empty() { small { (hint) } } }
        }
    }
}

/// Each option is a value and its text. An empty value is sent as null. What is `chosen` is always among them.
pub fn select<V: ToString, T: AsRef<str>>(
    name: &str,
    label: Option<&str>,
    chosen: &str,
    options: impl IntoIterator<Item = (V, T)>,
) -> Markup {
    let mut options =
        Vec::from_iter(options.into_iter().map(|(value, text)| (value.to_string(), text.as_ref().to_owned())));
    if !chosen.is_empty() && options.iter().all(|(value, _)| value != chosen) {
        options.push((chosen.into(), "As it is".into()));
    }
    html! {
        select name=(name) aria-label=[label] data-blank="null" {
            @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } }
        }
    }
}

pub fn dialog(id: &str, title: &str, body: Markup) -> Markup {
    dialog_if(false, id, title, body)
}

pub fn dialog_if(opens_at_once: bool, id: &str, title: &str, body: Markup) -> Markup {
    html! {
        dialog id=(id) aria-label=(title) data-opens[opens_at_once] {
            h2 { (title) }
            (body)
            button.icon-button.close type="button" data-close aria-label="Close" { (icon("close")) }
        }
    }
}

pub fn opener(dialog: &str, label: &str) -> Markup {
    html! { button.primary type="button" data-open=(dialog) { (icon("plus")) (label) } }
}
