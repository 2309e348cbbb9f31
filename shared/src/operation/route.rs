//! Where an operation is served over HTTP, and in whose dialect.

use heck::{ToLowerCamelCase, ToSnakeCase};

use crate::{Error, Kind};

/// The two APIs differ in their envelopes and error codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Workspace,
    Runtime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Method::Get => "get",
            Method::Post => "post",
            Method::Put => "put",
            Method::Patch => "patch",
            Method::Delete => "delete",
        }
    }
}

/// What a route's bodies hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Json,
    /// The request's body is a file's bytes, and becomes the input's `content`.
    Upload,
    /// The output is a [`crate::http::file::File`], and the response its bytes.
    Download,
    /// The runtime API's envelope, with the output's fields at its top level and not in `data`.
    Whole,
    /// Server-sent events: see [`crate::http::Deltas`].
    Events,
    /// The output as HTML, under this title.
    Page(&'static str),
    /// That for a browser, and JSON for any other client.
    PageForBrowsers(&'static str),
}

#[derive(Clone)]
pub struct Route {
    pub api: Api,
    pub method: Method,
    /// Each `{name}` in it is a field of the input.
    pub path: String,
    pub status: u16,
    pub form: Form,
    /// Where a browser with no credential is sent instead.
    pub for_visitors: Option<&'static str>,
    /// What the runtime API says beside the data.
    pub message: Option<&'static str>,
    /// Whether an output with `pending: true` has the status 202.
    pub may_be_pending: bool,
    /// Each is a field of the input, under its name in camelCase.
    pub headers: &'static [&'static str],
    /// Inputs are declared in camelCase; the workspace API's resource routes spell them in snake_case.
    snake_case: bool,
    codes: Vec<(Kind, &'static str)>,
    field_codes: Vec<(&'static str, &'static str)>,
}

impl Route {
    pub fn workspace(method: Method, path: &str) -> Self {
        Self {
            api: Api::Workspace,
            method,
            path: path.into(),
            status: 200,
            form: Form::Json,
            for_visitors: None,
            message: None,
            may_be_pending: false,
            headers: &[],
            snake_case: true,
            codes: Vec::new(),
            field_codes: Vec::new(),
        }
    }

    pub fn runtime(method: Method, path: &str) -> Self {
        Self { api: Api::Runtime, snake_case: false, ..Self::workspace(method, path) }
    }

    pub(super) fn action(method: Method, name: &str) -> Self {
        Self { snake_case: false, ..Self::workspace(method, &format!("/api/v1/actions/{name}")) }
    }

    pub fn message(self, message: &'static str) -> Self {
        Self { message: Some(message), ..self }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn or_pending(self) -> Self {
        Self { may_be_pending: true, ..self }
    }

    pub fn with_headers(self, headers: &'static [&'static str]) -> Self {
        Self { headers, ..self }
    }

    /// The header that gives this input field.
    pub fn header_for(&self, field: &str) -> Option<&'static str> {
        self.headers.iter().copied().find(|header| header.to_lower_camel_case() == field)
    }

    pub fn in_camel_case(self) -> Self {
        Self { snake_case: false, ..self }
    }

    pub fn sending_visitors_to(self, page: &'static str) -> Self {
        Self { for_visitors: Some(page), ..self }
    }

    /// Otherwise its input is in the query string.
    pub fn takes_json(&self) -> bool {
        !matches!(self.method, Method::Get | Method::Delete) && self.form != Form::Upload
    }

    /// The runtime API's code, on this route, for errors of `kind` that bring none of their own.
    pub fn code(mut self, kind: Kind, code: &'static str) -> Self {
        self.codes.push((kind, code));
        self
    }

    /// The same, for whatever is wrong with one input field.
    pub fn field_code(mut self, field: &'static str, code: &'static str) -> Self {
        self.field_codes.push((field, code));
        self
    }

    pub fn code_for(&self, error: &Error) -> Option<&'static str> {
        let by_field =
            self.field_codes.iter().find(|(field, _)| Some(*field) == error.field.as_deref()).map(|(_, code)| *code);
        error
            .code
            .or(by_field)
            .or_else(|| self.codes.iter().find(|(kind, _)| *kind == error.kind).map(|(_, code)| *code))
    }

    /// How this route's callers spell an input field.
    pub fn spell(&self, field: &str) -> String {
        match self.header_for(field) {
            Some(header) => header.into(),
            None if self.snake_case && field != "requestId" => field.to_snake_case(),
            None => field.into(),
        }
    }

    /// The input field that a caller's spelling stands for.
    pub fn field(&self, spelled: String) -> String {
        if self.snake_case && spelled.contains('_') { spelled.to_lower_camel_case() } else { spelled }
    }

    pub fn has_in_path(&self, spelled: &str) -> bool {
        self.path.contains(&format!("{{{spelled}}}"))
    }
}
