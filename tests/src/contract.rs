//! Holds every response to the generated OpenAPI document.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Reply;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| trama_mcp::openapi(trama_mcp::catalogue(), "http://localhost"));
static VALIDATORS: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Default::default);

pub fn check(method: &str, path: &str, reply: &Reply) {
    let (path, status) = (path.split('?').next().unwrap(), reply.status);
    assert_eq!(reply.headers.contains_key("www-authenticate"), status == 401, "{method} {path} answered {status}");
    assert!(status != 429 || reply.headers.contains_key("retry-after"));
    let is_page = status < 400
        && (path.ends_with("/openapi.json")
            || path.starts_with("/.well-known/")
            || path.ends_with("/server-card")
            || !reply.body.is_object()
            || reply.headers.contains_key("content-disposition"));
    if path == "/api/mcp"
        || ["/oauth/", "/w/", "/admin/", "/unsubscribe/", "/session"].iter().any(|start| path.starts_with(start))
        || method == "OPTIONS"
        || is_page
    {
        return;
    }
    let operation = DOCUMENT["paths"].as_object().unwrap().iter().filter(|(template, _)| fits(template, path));
    let operation = operation.min_by_key(|(template, _)| template.matches('{').count());
    let schema = match operation.and_then(|(_, item)| item.get(method.to_lowercase())) {
        Some(operation) => {
            let response = &operation["responses"][if status >= 400 { "default".into() } else { status.to_string() }];
            assert!(!response.is_null(), "{method} {path} answered {status}, which OpenAPI does not list");
            response["content"]["application/json"]["schema"].clone()
        }
        None => json!({"$ref": "#/components/schemas/WorkspaceError"}),
    };
    let compile = || {
        let whole = json!({"allOf": [schema], "components": DOCUMENT["components"]});
        Arc::new(jsonschema::draft202012::options().should_validate_formats(true).build(&whole).unwrap())
    };
    let validator = VALIDATORS.lock().entry(schema.to_string()).or_insert_with(compile).clone();
    if let Err(error) = validator.validate(&reply.body) {
        panic!("{method} {path} answered {status} against its schema, at {}: {error}", error.instance_path());
    }
}

fn fits(template: &str, path: &str) -> bool {
    let (expected, actual) = (Vec::from_iter(template.split('/')), Vec::from_iter(path.split('/')));
    expected.len() == actual.len()
        && expected.iter().zip(actual).all(|(expected, actual)| expected.starts_with('{') || *expected == actual)
}
