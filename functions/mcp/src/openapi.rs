//! The OpenAPI 3.1 document of both APIs, generated from the operations' declarations.

use std::sync::Arc;

use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};
use trama_shared::{
    http::file::CONTENT_FIELD,
    operation::{Api, Audience, Effect, Form, Operation, Receipt, Route},
    settings::MCP_PATH,
};

use crate::discovery;

pub fn document(catalogue: &[Arc<Operation>], server_url: &str) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut outputs = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for operation in catalogue {
        for (number, route) in operation.all_routes().enumerate() {
            let id = if number == 0 { operation.name.into() } else { format!("{}_{}", operation.name, number + 1) };
            paths[&route.path][route.method.name()] = describe(operation, &route, id, &mut outputs);
        }
    }
    for page in discovery::all_pages(server_url) {
        paths[page.path]["get"] =
            outside_the_envelopes(page.description, "200", json!({page.media_type: {}}), json!([]));
    }
    for (method, path, description) in trama_auth::OAUTH_ENDPOINTS {
        paths[path][method] =
            outside_the_envelopes(description, "default", json!({"application/json": {}, "text/html": {}}), json!([]));
    }
    let (description, json) = (
        "The Model Context Protocol, as stateless JSON-RPC. It also takes agents' tokens.",
        content(json!({"type": "object"})),
    );
    paths[MCP_PATH]["post"] = outside_the_envelopes(description, "default", json.clone(), json!([{"bearer": []}]));
    paths[MCP_PATH]["post"]["requestBody"] = json!({"required": true, "content": json});
    let mut schemas = outputs.take_definitions(true);
    schemas.extend([Api::Workspace, Api::Runtime].map(|api| (error_name(api).into(), error_schema(api))));
    let security = json!({"bearer": {"type": "http", "scheme": "bearer"}, "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Trama", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "MIT OR Apache-2.0", "identifier": "MIT OR Apache-2.0"}},
        "servers": [{"url": server_url}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": security},
    })
}

fn outside_the_envelopes(summary: &str, status: &str, content: Value, security: Value) -> Value {
    json!({"summary": summary, "security": security, "responses": {status: {"description": summary, "content": content}}})
}

fn content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn describe(operation: &Operation, route: &Route, id: String, outputs: &mut SchemaGenerator) -> Value {
    let error = json!({"$ref": format!("#/components/schemas/{}", error_name(route.api))});
    let (parameters, body) = inputs(operation, route);
    let security = match (operation.is_public(), operation.policy.permission) {
        _ if operation.policy.audience == Audience::AnyoneOrMember => json!([{}, {"bearer": []}]),
        (true, _) => json!([]),
        (false, None) => json!([{"bearer": []}]),
        (false, Some(permission)) => json!([{"bearer": []}, {"apiKey": [permission]}]),
    };
    let answer = match route.form {
        Form::Download => json!({"*/*": {}}),
        Form::Events => json!({"text/event-stream": {}}),
        Form::Page(_) => json!({"text/html": {}}),
        Form::PageForBrowsers(_) => {
            json!({"application/json": {"schema": success(operation, route, outputs)}, "text/html": {}})
        }
        Form::Json | Form::Upload | Form::Whole => content(success(operation, route, outputs)),
    };
    let mut described = json!({
        "operationId": id,
        "summary": operation.description,
        "security": security,
        "parameters": parameters,
        "responses": {
            route.status.to_string(): {"description": "Success", "content": answer},
            "default": {"description": "Failure", "content": content(error)},
        },
    });
    if route.may_be_pending {
        described["responses"]["202"] =
            json!({"description": "Its run goes on, or waits for a person", "content": answer});
    }
    if operation.deprecation.is_some() {
        described["deprecated"] = true.into();
    }
    if let Some(page) = route.for_visitors {
        described["responses"]["303"] =
            json!({"description": format!("A browser with no credential is sent to {page}")});
    }
    if route.form == Form::Upload {
        described["requestBody"] = json!({"required": true, "content": {"application/octet-stream": {}}});
    }
    if let Some(body) = body {
        described["requestBody"] = json!({"required": body["required"] != json!([]), "content": content(body)});
    }
    described
}

/// Shares the input's fields out among the path, the query and the body, as this route spells them.
fn inputs(operation: &Operation, route: &Route) -> (Vec<Value>, Option<Value>) {
    let mut schema = Value::from(operation.standalone_input_schema());
    let (mut parameters, mut properties, mut required) = (Vec::new(), Map::new(), Vec::new());
    for (field, property) in schema["properties"].as_object().into_iter().flatten() {
        let (name, is_required) =
            (route.spell(field), schema["required"].as_array().is_some_and(|all| all.contains(&json!(field))));
        if route.form == Form::Upload && field == CONTENT_FIELD {
            continue;
        }
        if route.header_for(field).is_some() {
            parameters.push(json!({"name": name, "in": "header", "required": is_required, "schema": property}));
        } else if route.has_in_path(&name) || !route.takes_json() {
            let place = if route.has_in_path(&name) { "path" } else { "query" };
            parameters.push(json!({"name": name, "in": place, "required": is_required, "schema": property}));
        } else {
            required.extend(is_required.then(|| name.clone()));
            properties.insert(name, property.clone());
        }
    }
    if operation.effect != Effect::Read {
        parameters
            .push(json!({"name": "Idempotency-Key", "in": "header", "schema": schema["properties"]["requestId"]}));
    }
    (schema["properties"], schema["required"]) = (properties.into(), required.into());
    (parameters, route.takes_json().then_some(schema))
}

fn success(operation: &Operation, route: &Route, outputs: &mut SchemaGenerator) -> Value {
    let mut output = Value::from((operation.output_schema)(outputs));
    if let Some(required) = output.get_mut("required").and_then(Value::as_array_mut) {
        // A replay leaves secrets out.
        required.retain(|field| !operation.secrets.iter().any(|secret| field == secret));
    }
    match (route.api, operation.effect) {
        _ if route.form == Form::Whole => json!({"allOf": [output, object(json!({"success": {"const": true}}))]}),
        (Api::Runtime, _) => object(json!({"success": {"const": true}, "data": output})),
        (Api::Workspace, Effect::Write) => {
            json!({"allOf": [output, object(json!({"ok": {"const": true}, "receipt": outputs.subschema_for::<Receipt>()}))]})
        }
        (Api::Workspace, _) => output,
    }
}

/// The schema of an object that has all of these properties.
fn object(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().into_iter().flat_map(Map::keys));
    json!({"type": "object", "required": required, "properties": properties})
}

fn error_name(api: Api) -> &'static str {
    match api {
        Api::Workspace => "WorkspaceError",
        Api::Runtime => "RuntimeError",
    }
}

fn error_schema(api: Api) -> Value {
    let text = json!({"type": "string"});
    let codes =
        ["unauthorized", "invalid_request", "permission_required", "not_found", "conflict", "rate_limited", "internal"];
    let (mut envelope, mut error) = match api {
        Api::Workspace => (json!({}), object(json!({"code": {"enum": codes}, "message": text, "hint": text}))),
        Api::Runtime => (json!({"success": {"const": false}}), object(json!({"code": text, "message": text}))),
    };
    error["properties"]["details"] = json!({"type": "object", "description": "What stands in the way."});
    envelope["error"] = error;
    object(envelope)
}
