//! What an operator sees: logs, and on Lambda metrics. Neither holds users' text, an address's parameters or a secret.

use std::sync::LazyLock;

use serde_json::json;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::time::Time;

/// The target of a line for each request and each run, which only the JSON log has.
pub const ACTIVITY: &str = "activity";

/// Trama's own events, and only errors from libraries: at lower levels some of them print whole requests.
pub fn start_logging(is_json: bool) {
    let own_and_request_ids = [("trama", Level::INFO), ("lambda_runtime", Level::INFO)];
    let filter = Targets::new().with_default(Level::ERROR).with_targets(own_and_request_ids);
    let (registry, lines) = (tracing_subscriber::registry(), fmt::layer().with_writer(std::io::stderr));
    if is_json {
        let lines = lines.json().flatten_event(true).with_current_span(false);
        registry.with(lines).with(filter.with_target(ACTIVITY, Level::INFO)).init();
    } else {
        registry.with(lines.with_target(false)).with(filter).init();
    }
}

/// In CloudWatch's embedded format. A metric is billed for each hour in which it has a value, so zero is not sent.
pub fn count(metric: &str, amount: usize) {
    static STACK: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("TRAMA_STACK").ok());
    if let Some(stack) = STACK.as_ref().filter(|_| amount > 0) {
        let about =
            json!({"Namespace": "Trama", "Dimensions": [["Stack"]], "Metrics": [{"Name": metric, "Unit": "Count"}]});
        let header = json!({"Timestamp": Time::system().millis(), "CloudWatchMetrics": [about]});
        println!("{}", json!({"_aws": header, "Stack": stack, metric: amount}));
    }
}
