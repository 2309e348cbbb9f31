//! An MCP server on loopback, of the 2025 kind, whose tools a test can change.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Clone, Default)]
pub struct McpServer {
    pub url: String,
    pub tools: Arc<Mutex<Vec<Value>>>,
    pub calls: Arc<Mutex<Vec<Value>>>,
}

impl McpServer {
    pub const TOKEN: &str = r#"the-server"s\own-token"#;

    /// A tool named `crash` breaks off, and any other echoes its call and the token.
    pub async fn start(tools: &[(&str, Value)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        let tool = |(name, hints): &(&str, Value)| json!({"name": name, "description": "Does it.", "inputSchema": schema, "annotations": hints});
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let server = Self { url, tools: Arc::new(Mutex::new(tools.iter().map(tool).collect())), calls: Arc::default() };
        tokio::spawn(
            axum::serve(listener, Router::new().route("/mcp", post(answer)).with_state(server.clone())).into_future(),
        );
        server
    }
}

async fn answer(State(server): State<McpServer>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {}", McpServer::TOKEN)) {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
    }
    let (field, value) = match request["method"].as_str().unwrap() {
        "notifications/initialized" | "notifications/cancelled" => return StatusCode::ACCEPTED.into_response(),
        "initialize" => (
            "result",
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "prompts": {}, "resources": {}}, "serverInfo": {"name": "stand-in", "version": "1"}}),
        ),
        "tools/list" => ("result", json!({"tools": *server.tools.lock()})),
        "prompts/list" => ("result", json!({"prompts": [{"name": "p"}]})),
        "resources/list" => ("result", json!({"resources": [{"name": "r", "uri": "a://b"}]})),
        "prompts/get" => ("result", json!({"messages": []})),
        "resources/read" => ("result", json!({"contents": [{"uri": "a://b", "text": "r"}]})),
        "tools/call" => {
            let params = &request["params"];
            server.calls.lock().push(json!([params["name"], params["arguments"]]));
            if params["name"] == "crash" {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            (
                "result",
                json!({"content": [{"type": "text", "text": format!("{} with {}", params["name"], json!(McpServer::TOKEN))}]}),
            )
        }
        _ => ("error", json!({"code": -32601, "message": "Method not found"})),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], field: value})).into_response()
}
