//! A skill's file: YAML front matter, and then instructions in Markdown.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trama_shared::{
    Error, Result,
    input::{Choice, Line},
    search::text::tokens,
    secrets::sha256_hex,
};

use crate::{
    documents,
    engine::SkillUse,
    workflows::{Name, Version, first_version},
};

const MAX_TRIGGERS: usize = 50;
pub const MAX_PRIORITY: i32 = 1000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TriggerType {
    Always,
    Keyword,
    Regex,
    Intent,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Trigger {
    #[serde(deserialize_with = "Choice::inner")]
    r#type: TriggerType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<Line<500>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrontMatter {
    id: Option<Name>,
    name: Name,
    description: String,
    version: Option<Version>,
    priority: Option<i32>,
    enabled: Option<bool>,
    triggers: Option<Vec<Trigger>>,
    allowed_tools: Option<Vec<String>>,
    required_tools: Option<Vec<String>>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AboutSkill {
    pub id: Name,
    pub name: Name,
    description: String,
    pub version: Version,
    pub priority: i32,
    pub enabled: bool,
    triggers: Vec<Trigger>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_tools: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_tools: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Skill {
    #[serde(flatten)]
    pub about: AboutSkill,
    body: String,
    /// The SHA-256 of the file's bytes.
    pub content_hash: String,
}

impl Trigger {
    fn check(&self) -> Result<(), String> {
        match (self.r#type, &self.pattern) {
            (TriggerType::Always, _) => Ok(()),
            (_, None) => Err("only a trigger of the type `always` needs no pattern".into()),
            (TriggerType::Regex, Some(pattern)) => trama_shared::input::pattern(pattern, true).map(drop),
            _ => Ok(()),
        }
    }

    fn fires(&self, message: &str, intent: Option<&Value>) -> bool {
        let pattern = self.pattern.as_deref().unwrap_or_default();
        let stems = |text: &str| Vec::from_iter(tokens(text).map(|token| token.stem().into_owned()));
        match self.r#type {
            TriggerType::Always => true,
            TriggerType::Keyword => message.to_lowercase().contains(&pattern.to_lowercase()),
            TriggerType::Regex => {
                trama_shared::input::pattern(pattern, true).is_ok_and(|pattern| pattern.is_match(message))
            }
            TriggerType::Intent => match intent.and_then(Value::as_str) {
                Some(stated) => stated.trim().eq_ignore_ascii_case(pattern),
                None => Some(stems(message))
                    .is_some_and(|said| stems(&pattern.replace('_', " ")).iter().all(|stem| said.contains(stem))),
            },
        }
    }
}

impl Skill {
    /// An ordinary `SKILL.md`, with only a name and a description, applies wherever it is named.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let text = documents::text_of(bytes)?;
        documents::check_no_secret("A skill", &text)?;
        let (mut lines, is_rule) = (text.trim_start().lines(), |line: &&str| line.trim_end() == "---");
        let has_front_matter =
            lines.next().is_some_and(|first| is_rule(&first)) && lines.clone().any(|line| is_rule(&line));
        if !has_front_matter {
            return Err(Error::invalid("A skill begins with YAML front matter, between two lines of `---`"));
        }
        // The blank line stands for the first rule, so that errors have the file's line numbers.
        let yaml = String::from_iter(lines.by_ref().take_while(|line| !is_rule(line)).flat_map(|line| ["\n", line]));
        let (given, body) =
            (documents::from_yaml::<FrontMatter>(&format!("{yaml}\n"))?, Vec::from_iter(lines).join("\n"));
        let id = given
            .id
            .map_or_else(|| Name::try_from(Vec::from_iter(given.name.to_lowercase().split_whitespace()).join("-")), Ok);
        let about = AboutSkill {
            id: id.map_err(|problem| Error::invalid(format!("id: {problem}")))?,
            name: given.name,
            description: given.description.trim().into(),
            version: given.version.unwrap_or_else(first_version),
            priority: given.priority.unwrap_or(0),
            enabled: given.enabled.unwrap_or(true),
            triggers: given.triggers.unwrap_or_else(|| vec![Trigger { r#type: TriggerType::Always, pattern: None }]),
            allowed_tools: given.allowed_tools,
            required_tools: given.required_tools.unwrap_or_default(),
        };
        about.check()?;
        Ok(Self { about, body: body.trim().into(), content_hash: sha256_hex(bytes) })
    }

    pub fn is_triggered(&self, message: &str, intent: Option<&Value>) -> bool {
        self.about.enabled && self.about.triggers.iter().any(|trigger| trigger.fires(message, intent))
    }

    pub fn instructions(&self) -> String {
        format!("Skill: {}\n{}", &*self.about.name, self.body)
    }

    pub fn reference(&self) -> SkillUse {
        SkillUse {
            skill_id: self.about.id.to_string(),
            version: self.about.version.to_string(),
            content_hash: self.content_hash.clone(),
        }
    }
}

impl AboutSkill {
    pub fn check(&self) -> Result<()> {
        if !(-MAX_PRIORITY..=MAX_PRIORITY).contains(&self.priority) {
            return Err(Error::invalid_field("priority", format!("must be from -{MAX_PRIORITY} to {MAX_PRIORITY}")));
        }
        if !(1..=MAX_TRIGGERS).contains(&self.triggers.len()) {
            return Err(Error::invalid_field("triggers", format!("must hold 1 to {MAX_TRIGGERS}")));
        }
        if ["installed", "install", "reload"].contains(&&*self.id) {
            return Err(Error::invalid("A skill's id cannot be the name of one of the skills' routes"));
        }
        self.triggers.iter().try_for_each(Trigger::check).map_err(|problem| Error::invalid_field("triggers", problem))
    }
}
