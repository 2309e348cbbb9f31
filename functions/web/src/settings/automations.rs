//! A room's automations.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{
    Result,
    records::{runs::RunStatus, workspace::MemberKind},
    time::Time,
};

use super::chosen_room;
use crate::{
    model::{Member, Room},
    parts::{act, badge, dialog, empty, field, hinted, opener, section, select, table, time, words},
    view::View,
};

#[derive(Default, Deserialize)]
struct Automation {
    id: String,
    name: String,
    trigger: Value,
    agent_id: String,
    prompt: String,
    enabled: bool,
    next_run_at: Option<Time>,
    runs: Vec<Firing>,
}

#[derive(Deserialize)]
struct Firing {
    fired_at: Time,
    message_id: Option<String>,
    status: Option<RunStatus>,
    skipped: Option<String>,
}

impl Automation {
    fn part(&self, name: &str) -> &str {
        self.trigger[name].as_str().unwrap_or_default()
    }

    fn form(&self, room: &Room, agents: &[Member]) -> Markup {
        let kinds = [
            ("schedule", "On a schedule"),
            ("message", "When a message matches"),
            ("pull_request", "When a pull request opens"),
            ("webhook", "When a webhook is called"),
        ];
        let fields = html! {
            (field("Name", html! { input name="name" required value=(self.name); }))
            (field("When", select("trigger.kind", None, self.part("kind"), kinds)))
            fieldset.pairs data-when="trigger.kind=schedule" {
                (hinted("Cron", "0 9 * * 1-5 is nine on weekdays.", html! {
                    input name="trigger.cron" required value=(self.part("cron"));
                }))
                (hinted("Time zone", "Such as Europe/Madrid. Empty means UTC.", html! {
                    input name="trigger.timezone" value=(self.part("timezone"));
                }))
            }
            fieldset data-when="trigger.kind=message" {
                (field("Regular expression", html! {
                    input name="trigger.pattern" required value=(self.part("pattern"));
                }))
            }
            (field(
                "Agent",
                select("agentId", None, &self.agent_id, agents.iter().map(|agent| (agent.id, &agent.name))),
            ))
            (field("What to ask it", html! { textarea name="prompt" rows="3" required { (self.prompt) } }))
        };
        let known = (!self.id.is_empty()).then_some(&self.id);
        let save =
            act("save_automation", json!({"channelId": room.id, "automationId": known})).revealing("webhook_url");
        if known.is_some() { save.edit_form("Save automation", fields) } else { save.form("Save automation", fields) }
    }

    fn draw(&self, view: &View, room: &Room, agents: &[Member]) -> Markup {
        let (id, editor) = (json!({"channelId": room.id, "automationId": self.id}), format!("edit-{}", self.id));
        let history = html! { @for firing in &self.runs { tr {
            td {
                @if let Some(message) = &firing.message_id {
                    a href=(view.url(format_args!("/c/{}?t={message}", room.id))) { (time(firing.fired_at)) }
                } @else {
                    (time(firing.fired_at))
                }
            }
            td.wide {
                @if let Some(status) = firing.status { (badge(status)) } (firing.skipped.as_deref().unwrap_or_default())
            }
        } } };
        html! { .card id={ "automation-" (self.id) } {
            h3 { (self.name) (badge(if self.enabled { "on" } else { "off" })) }
            p.quiet {
                (words(self.part("kind")))
                " " @for part in ["cron", "timezone", "pattern"].map(|name| self.part(name)) {
                    @if !part.is_empty() { code { (part) } " " }
                }
                @if let Some(at) = self.next_run_at { "· next " (time(at)) }
            }
            p { (self.prompt) }
            details { summary { "Latest runs" } (table(&["Fired", "Outcome"], "It has not fired yet.", history)) }
            @if view.may("save_automation") {
                .buttons {
                    button type="button" data-open=(editor) { "Edit" }
                    (act(
                        "set_automation_enabled",
                        json!({"channelId": room.id, "automationId": self.id, "enabled": !self.enabled}),
                    )
                        .button(if self.enabled { "Turn off" } else { "Turn on" }))
                    (act("delete_automation", id)
                        .asking(format!("Delete {} and its history?", self.name))
                        .danger("Delete"))
                }
                (dialog(&editor, "Edit this automation", self.form(room, agents)))
            }
        } }
    }
}

pub async fn draw(view: &View) -> Result<Markup> {
    let (room, chooser) = chosen_room(view).await?;
    let id = json!({"channelId": room.id});
    let (automations, mut agents): (Vec<Automation>, Vec<Member>) = futures::try_join!(
        view.items("list_automations", "automations", id.clone()),
        view.items("list_channel_members", "members", id)
    )?;
    agents.retain(|member| member.kind == MemberKind::Agent);
    let body = html! {
        .toolbar { (chooser) @if view.may("save_automation") { (opener("new-automation", "New automation")) } }
        @for automation in &automations { (automation.draw(view, &room, &agents)) }
        @if automations.is_empty() {
            (empty(
                "run",
                "No automations in this room",
                "Have an agent sum up each morning, triage each report, or review each pull request.",
            ))
        }
        (dialog("new-automation", "New automation", Automation::default().form(&room, &agents)))
    };
    Ok(section("Automations", "When something happens, an agent is asked something.", body))
}
