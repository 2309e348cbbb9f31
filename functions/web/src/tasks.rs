//! The tracker, as a list and as a board, and one task.

use std::sync::Arc;

use futures::future::try_join_all;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{
    Result,
    ids::{MemberId, RoomId},
    time::Time,
};

use crate::{
    markdown,
    page::Page,
    parts::{
        act, avatar, badge, dialog, dialog_if, empty, field, filters, icon, onward, section, select, tabs, time, words,
    },
    view::{Listing, Names, View},
};

/// The board leaves out the last.
const STATUSES: [&str; 6] = ["backlog", "todo", "in_progress", "in_review", "done", "cancelled"];

#[derive(Deserialize)]
pub struct Task {
    id: String,
    r#ref: String,
    title: String,
    body: Option<String>,
    kind: String,
    status: String,
    assignee: Option<MemberId>,
    channel_id: Option<RoomId>,
    epic_id: Option<String>,
    created_by: MemberId,
    created_at: Time,
    snippet: Option<String>,
}

impl Task {
    fn url(&self, view: &View) -> String {
        view.url(format_args!("/tasks/{}", self.r#ref))
    }

    fn owner(&self, names: &Names) -> Markup {
        html! {
            @if let Some(id) = self.assignee {
                span.owner title=(names.of(id)) { (avatar(id, names.of(id), false)) span.unseen { (names.of(id)) } }
            }
        }
    }
}

fn statuses() -> [(&'static str, String); 6] {
    STATUSES.map(|status| (status, words(status)))
}

async fn assignees<'a>(view: &View, tasks: impl IntoIterator<Item = &'a Task>) -> Result<Names> {
    view.names(Vec::from_iter(tasks.into_iter().filter_map(|task| task.assignee))).await
}

pub async fn rows(view: &View, tasks: &[Task]) -> Result<Markup> {
    let names = assignees(view, tasks).await?;
    Ok(html! { .rows { @for task in tasks {
        a.row href=(task.url(view)) {
            span.ref { (task.r#ref) }
            span.name {
                (task.title)
                @if task.kind == "epic" { " " span.tag { "Epic" } }
                @if let Some(snippet) = &task.snippet { small { (snippet) } }
            }
            (task.owner(&names)) (badge(&task.status))
        }
    } } })
}

async fn fields(view: &View, task: Option<&Task>) -> Result<Markup> {
    let (members, rooms, epics) = futures::try_join!(
        view.members(),
        view.rooms(),
        view.items::<Task>("list_tasks", "tasks", json!({"kind": "epic"}))
    )?;
    let choice = |label, name, none: &str, now: Option<String>, options: Vec<(String, String)>| {
        field(
            label,
            select(name, None, &now.unwrap_or_default(), [(String::new(), none.to_owned())].into_iter().chain(options)),
        )
    };
    let members = members
        .into_iter()
        .filter(|member| !member.archived && member.role != "guest")
        .map(|member| (member.id.to_string(), member.name));
    let rooms = rooms.iter().filter(|room| !room.id.is_dm()).map(|room| (room.id.to_string(), room.title()));
    Ok(html! {
        (field("Title", html! { input name="title" required value=[task.map(|task| &task.title)]; }))
        (field("Description", html! {
            textarea name="body" rows="5" data-blank="null" {
                "\n" (task.and_then(|task| task.body.as_deref()).unwrap_or_default())
            }
        }))
        .pairs {
            (field("Status", select("status", None, task.map_or("todo", |task| &task.status), statuses())))
            (choice(
                "Assignee",
                "assignee",
                "Nobody",
                task.and_then(|task| task.assignee).map(|id| id.to_string()),
                members.collect(),
            ))
            (choice(
                "Room",
                "channelId",
                "None",
                task.and_then(|task| task.channel_id).map(|id| id.to_string()),
                rooms.collect(),
            ))
            (choice(
                "Epic",
                "epicId",
                "None",
                task.and_then(|task| task.epic_id.clone()),
                epics.into_iter().map(|epic| (epic.id, epic.title)).collect(),
            ))
            (field(
                "Kind",
                select("kind", None, task.map_or("task", |task| &task.kind), [("task", "Task"), ("epic", "Epic")]),
            ))
        }
    })
}

async fn read(view: &View, status: Option<&str>, limit: usize) -> Result<Listing<Task>> {
    view.list(
        "list_tasks",
        "tasks",
        json!({"status": status, "assignee": view.param("assignee"), "limit": limit, "cursor": view.param("cursor")}),
    )
    .await
}

fn status_control(task: &Task) -> Markup {
    act("update_task", json!({"taskId": task.id})).instant(select(
        "status",
        Some(&format!("Status of {}", task.r#ref)),
        &task.status,
        statuses(),
    ))
}

async fn board(view: &View) -> Result<Markup> {
    let columns = try_join_all(STATUSES[..5].iter().map(|status| read(view, Some(status), 50))).await?;
    let names = assignees(view, Vec::from_iter(columns.iter().flat_map(|column| &column.items))).await?;
    Ok(html! { .board tabindex="0" { @for (status, column) in STATUSES.iter().zip(&columns) {
        section id={ "column-" (status) } data-status=(status) {
            h2 { (words(status)) " " span.quiet { (column.items.len()) @if column.next.is_some() { "+" } } }
            @for task in &column.items {
                article.ticket id={ "task-" (task.id) } draggable="true" data-task=(task.id) {
                    a href=(task.url(view)) draggable="false" { (task.title) }
                    footer { span.ref { (task.r#ref) } (status_control(task)) (task.owner(&names)) }
                }
            }
            (onward(
                column.next.as_ref()
                    .map(|_| view.with(&[("status", Some(status)), ("assignee", view.param("assignee"))])),
                "See all",
            ))
        }
    } } })
}

async fn list(view: &View) -> Result<Markup> {
    let (status, tasks) = (view.param("status"), read(view, view.param("status"), 100).await?);
    Ok(html! {
        @if tasks.items.is_empty() {
            (empty("task", "No tasks here", "File one, and assign it to a person or an agent."))
        } @else {
            (rows(view, &tasks.items).await?)
        }
        (onward(
            tasks.next.map(
                |cursor| view.with(
                    &[("status", status), ("assignee", view.param("assignee")), ("cursor", Some(&cursor))]
                )
            ),
            "More",
        ))
    })
}

pub async fn all(view: Arc<View>) -> Result<Page> {
    let (layout, assignee) = (view.param("as").filter(|layout| *layout == "board"), view.param("assignee"));
    let shown = if layout.is_some() { board(&view).await? } else { list(&view).await? };
    let here =
        |new| view.with(&[("as", layout), ("assignee", assignee), ("status", view.param("status")), ("new", new)]);
    let layouts = [("List", None), ("Board", Some("board"))]
        .map(|(name, other)| (name, view.with(&[("as", other), ("assignee", assignee)]), other == layout));
    let body = html! {
        .column.full[layout.is_some()] {
            .toolbar {
                (tabs("Layout", layouts))
                (filters(html! {
                    input type="hidden" name="as" value=[layout];
                    (select(
                        "assignee",
                        Some("Whose"),
                        assignee.unwrap_or_default(),
                        [("", "Everyone's"), ("me", "Mine")],
                    ))
                    @if layout.is_none() {
                        (select(
                            "status",
                            Some("Status"),
                            view.param("status").unwrap_or_default(),
                            [("", "Any status".into())].into_iter().chain(statuses()),
                        ))
                    }
                }))
            }
            (shown)
        }
        i hidden data-poll="10" {}
        // Only when it is asked for, since its choices are every member and room.
        @if view.param("new").is_some() {
            (dialog_if(
                true,
                "new-task",
                "New task",
                act("create_task", json!({})).then(here(None)).form("File task", fields(&view, None).await?),
            ))
        }
    };
    Ok(Page::wide("Tasks", html! { a.button.primary href=(here(Some("1"))) { (icon("plus")) "New task" } }, body))
}

pub async fn one(view: Arc<View>) -> Result<Page> {
    let task: Task = view.read("get_task", json!({"taskId": view.param("task")})).await?;
    let parts = async {
        if task.kind == "epic" {
            view.items("list_tasks", "tasks", json!({"epicId": task.id})).await
        } else {
            Ok(Vec::new())
        }
    };
    let (fields, names, parts) = futures::try_join!(
        fields(&view, Some(&task)),
        view.names(Vec::from_iter(task.assignee.into_iter().chain([task.created_by]))),
        parts
    )?;
    let id: Value = json!({"taskId": task.id});
    let actions = html! {
        @if view.may("delete_task") {
            (act("delete_task", json!({"taskId": task.id})).confirmed()
                .asking("Delete this task for good?")
                .then(view.url("/tasks"))
                .icon_button("trash", "Delete"))
        }
        button.primary type="button" data-open="edit-task" { (icon("edit")) "Edit" }
    };
    let body = html! {
        .greeting {
            h2 { (task.title) } p.quiet { "Filed by " (names.of(task.created_by)) ", " (time(task.created_at)) }
        }
        dl.facts {
            div { dt { "Status" } dd { (status_control(&task)) } }
            div { dt { "Assignee" } dd { (task.assignee.map_or("Nobody", |id| names.of(id))) } }
            @if let Some(room) = task.channel_id {
                div { dt { "Room" } dd { a href=(view.url(format_args!("/c/{room}"))) { "Open the room" } } }
            }
            @if let Some(epic) = &task.epic_id {
                div { dt { "Epic" } dd { a href=(view.url(format_args!("/tasks/{epic}"))) { "Open the epic" } } }
            }
        }
        @if let Some(text) = &task.body {
            .paper { (markdown::doc(text)) }
        } @else {
            p.none { "It has no description." }
        }
        @if !parts.is_empty() { (section("Tasks in this epic", "", rows(&view, &parts).await?)) }
        (dialog("edit-task", "Edit this task", act("update_task", id).edit_form("Save", fields)))
    };
    Ok(Page::plain(&task.r#ref, actions, body))
}
