//! What can stand beside a room: a thread, its pins, its members, or its settings.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use trama_shared::{
    Result,
    ids::MessageId,
    records::{rooms::Visibility, workspace::MemberKind},
    time::Time,
};

use super::{
    Window, composer,
    messages::{Stream, excerpts},
};
use crate::{
    model::{Member, Message, Room},
    parts::{act, avatar, badge, check, empty, field, hinted, icon, opener, section, select, time},
    settings::agents,
    view::View,
};

pub async fn draw(stream: &Stream<'_>, thread_id: Option<MessageId>) -> Result<Markup> {
    let (view, room) = (stream.view, stream.room);
    let scrolling = |body| html! { .scroll.padded tabindex="0" { (body) } };
    let (title, body) = match (thread_id, view.param("members").map(|_| "members").or(view.param("panel"))) {
        (Some(id), _) => ("Thread", thread(stream, id.place().root().id()).await?),
        (_, Some("pins")) => ("Pinned", scrolling(pins(view, room).await?)),
        (_, Some("apps")) => ("Apps", scrolling(crate::apps::of_room(view, room.id).await?)),
        (_, Some("members")) => ("Members", scrolling(members(view, room).await?)),
        (_, Some("about")) if !room.id.is_dm() => ("About", scrolling(about(view, room).await?)),
        _ => return Ok(html! {}),
    };
    Ok(html! {
        aside #panel.pane aria-label=(title) {
            header.bar {
                h2 { (title) }
                .actions { a #leave.icon-button href=(view.path) aria-label="Close" title="Close" { (icon("close")) } }
            }
            (body)
        }
    })
}

async fn thread(stream: &Stream<'_>, id: MessageId) -> Result<Markup> {
    #[derive(Deserialize)]
    struct Head {
        root: Message,
    }
    let (view, room, bounds) = (stream.view, stream.room, ["earlier", "later"]);
    let (Head { root }, window) = futures::try_join!(
        view.read("get_thread", json!({"parentId": id, "limit": 1})),
        Window::load(
            view,
            "get_thread",
            "replies",
            json!({"parentId": id}),
            bounds,
            stream.target.filter(|target| target.place().parent() == Some(id))
        ),
    )?;
    let root = [root];
    let (root, replies) = futures::try_join!(stream.draw(&root, false), stream.draw(&window.messages, false))?;
    let link = |bound: usize, at: &str| view.with(&[("t", Some(&id.to_string())), (bounds[bound], Some(at))]);
    Ok(html! {
        (window.around(link, html! { (root) hr; (replies) }))
        (composer::draw(view, room, Some(id)))
        @if let Some(newest) = window.messages.last().filter(|_| window.newer.is_none()) {
            (act("mark_read", json!({"channelId": room.id, "threadId": id})).when_seen(newest.id))
        }
    })
}

async fn pins(view: &View, room: &Room) -> Result<Markup> {
    let pinned = view.items("list_pins", "messages", json!({"channelId": room.id})).await?;
    Ok(if pinned.is_empty() {
        empty("pin", "Nothing is pinned", "Pin a message to keep it at hand.")
    } else {
        excerpts(view, &pinned).await?
    })
}

async fn members(view: &View, room: &Room) -> Result<Markup> {
    let can_add = !room.id.is_dm() && !room.archived && view.may("add_channel_member");
    let mut present: Vec<Member> = view.items("list_channel_members", "members", json!({"channelId": room.id})).await?;
    present.sort_by_cached_key(|member| member.name.to_lowercase());
    let mut absent = if can_add { view.members().await? } else { Vec::new() };
    absent.retain(|member| !member.archived && present.iter().all(|other| other.id != member.id));
    let seat = || act("add_channel_member", json!({"channelId": room.id}));
    let seat_new_agent = act("add_channel_member", json!({"channelId": room.id, "memberId": "{agentId}"}));
    Ok(html! {
        @if !absent.is_empty() {
            (seat().bare_form("inline", html! {
                (select("memberId", Some("Whom to add"), "", absent.iter().map(|member| (member.id, &member.name))))
                button { "Add" }
            }))
        }
        ul.people {
            @for member in &present {
                @let is_agent = member.kind == MemberKind::Agent;
                li {
                    (avatar(member.id, &member.name, is_agent))
                    span.name {
                        (member.name) " " span.quiet { (member.mention) }
                        @if let Some(status) = &member.status {
                            small {
                                (status.emoji.as_deref().unwrap_or_default())
                                " " (status.text.as_deref().unwrap_or_default())
                            }
                        }
                    }
                    @if is_agent { span.tag { "Agent" } } @else if member.role == "guest" { span.tag { "Guest" } }
                    @if can_add && (room.visibility == Visibility::Private || member.role == "guest")
                        && (view.manages(room.created_by) || member.id == view.me()) {
                        (act("remove_channel_member", json!({"channelId": room.id, "memberId": member.id}))
                            .asking(format!("Take {} out of this room?", member.name))
                                .icon_button("close", &format!("Remove {}", member.name)))
                    }
                }
            }
        }
        @if can_add {
            p { (opener(agents::DIALOG, "New agent")) } (agents::creation(view, Some(seat_new_agent)).await?)
        }
    })
}

async fn about(view: &View, room: &Room) -> Result<Markup> {
    let (id, (links, project)) =
        (json!({"channelId": room.id}), futures::try_join!(links(view, room), project(view, room))?);
    let visibility = if room.visibility == Visibility::Private { "private" } else { "public" };
    let fields = html! {
        (field("Name", html! { input name="name" required value=(room.name); }))
        (field("Topic", html! { input name="topic" data-blank="null" value=[&room.topic]; }))
        (hinted("Icon", "An emoji.", html! {
            input name="roomIcon" data-blank="null" data-prefix="emoji:" value=[
                room.room_icon.as_deref().map(|icon| icon.trim_start_matches("emoji:"))
            ];
        }))
        (field(
            "Who can see it",
            select("visibility", None, visibility, [("public", "Public"), ("private", "Private")]),
        ))
        (check("readOnly", None, room.read_only, "Announcements only", ""))
    };
    let setting =
        |name, label| html! { a.button href=(view.url(format_args!("/settings/{name}?room={}", room.id))) { (label) } };
    Ok(html! {
        @if view.manages(room.created_by) && !room.archived {
            (act("update_channel", id.clone()).edit_form("Save", fields))
        } @else {
            p { (room.topic.as_deref().unwrap_or("This room has no topic.")) }
        }
        (section("Links", "", links))
        (project)
        @if !view.is_guest() && !room.archived {
            (section("Agents here", "", html! {
                .buttons {
                    (setting("automations", "Automations"))
                    (setting("env", "Environment"))
                    (setting("budgets", "Budget"))
                }
            }))
        }
        @if view.manages(room.created_by) {
            (section("Closing it", "", html! { .buttons {
                @if room.archived {
                    (act("restore_channel", id).button("Restore"))
                } @else {
                    (act("archive_channel", id).asking("Archive this room? It can be restored.").button("Archive"))
                }
                @if view.may("delete_channel") {
                    (act("delete_channel", json!({"channelId": room.id})).confirmed()
                        .asking(format!("Delete {} and all its messages for good?", room.title()))
                            .then(view.url(""))
                            .danger("Delete"))
                }
            } }))
        }
    })
}

async fn project(view: &View, room: &Room) -> Result<Markup> {
    #[derive(Deserialize)]
    struct Project {
        status: String,
        saved_at: Option<Time>,
    }
    if view.is_guest() || !view.who.workspace.features.warm_workspaces {
        return Ok(html! {});
    }
    let id = json!({"channelId": room.id});
    let Project { status, saved_at } = view.read("get_channel_workspace", id.clone()).await?;
    let body = html! {
        p { (badge(&status)) " " @if let Some(at) = saved_at { "Saved " (time(at)) } @else { "Nothing is saved yet." } }
        @if status == "ready" && view.may("rebuild_channel_workspace") {
            (act("rebuild_channel_workspace", id).asking("Have the next run install everything afresh?").button("Rebuild"))
        }
    };
    Ok(section("Warm workspace", "", body))
}

async fn links(view: &View, room: &Room) -> Result<Markup> {
    #[derive(Deserialize)]
    struct Link {
        id: String,
        repo_full_name: String,
        pr_number: Option<u64>,
        branch: Option<String>,
        live: Value,
    }
    let links: Vec<Link> = view.items("get_links", "links", json!({"channelId": room.id})).await?;
    let repo = html! {
        input name="repoFullName" required placeholder="owner/repository" aria-label="Repository"; button { "Link" }
    };
    Ok(html! {
        ul.people {
            @for link in &links {
                li {
                    span.name {
                        @let name = html! {
                            (link.repo_full_name)
                            @if let Some(number) = link.pr_number { " #" (number) }
                            @if let Some(branch) = &link.branch { " · " (branch) }
                        };
                        @if let Some(url) = link.live["url"].as_str().filter(|url| url.starts_with("https://")) {
                            a href=(url) { (name) }
                        } @else {
                            (name)
                        }
                        @if let Some(title) = link.live["title"].as_str() { small { (title) } }
                    }
                    @if link.live["state"].is_string() { (badge(&link.live["state"])) }
                    @if view.may("remove_link") {
                        (act("remove_link", json!({"channelId": room.id, "id": link.id}))
                            .icon_button("close", "Remove this link"))
                    }
                }
            }
        }
        @if view.may("link_repo") { (act("link_repo", json!({"channelId": room.id})).bare_form("inline", repo)) }
    })
}
