//! From what a person types to an id.

use anyhow::bail;
use serde_json::Value;

use super::output::cell;

/// The one whose id or one of whose `fields` is `typed`, in any case and with or without its sign.
pub fn find<'a>(all: &'a [Value], fields: &[&str], typed: &str) -> anyhow::Result<Option<&'a Value>> {
    let fold = |text: &str| text.trim().trim_start_matches(['@', '#']).to_lowercase();
    for field in ["id"].iter().chain(fields) {
        match &Vec::from_iter(all.iter().filter(|one| fold(&cell(&one[field])) == fold(typed)))[..] {
            [] => {}
            [one] => return Ok(Some(one)),
            several => bail!(
                "several are named {typed}; give one of their ids: {}",
                Vec::from_iter(several.iter().map(|one| cell(&one["id"]))).join(", ")
            ),
        }
    }
    Ok(None)
}

pub fn id_of(all: &[Value], field: &str, typed: &str, what: &str) -> anyhow::Result<String> {
    match find(all, &[field], typed)? {
        Some(one) => Ok(cell(&one["id"])),
        None => bail!("you can see no {what} named {typed}"),
    }
}
