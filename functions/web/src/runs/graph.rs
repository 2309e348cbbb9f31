//! A run's FSM, drawn as one column of states. Edges that skip ahead bow to the right, and those that go back to the left.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde::Deserialize;

const ROW: usize = 46;
const HEIGHT: usize = 28;
const WIDTH: usize = 150;
const MARGIN: usize = 62;
const LONGEST_LABEL: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fsm {
    current_state: String,
    state_path: Vec<String>,
    edges: Vec<[String; 2]>,
}

impl Fsm {
    /// In the order of their first visits, and then those never reached. The one that it has ended in goes last.
    fn states(&self) -> Vec<&str> {
        let mut states = Vec::new();
        for state in self.state_path.iter().chain(self.edges.iter().flatten()) {
            if !states.contains(&state.as_str()) {
                states.push(state.as_str());
            }
        }
        states.sort_by_key(|state| *state == self.current_state && self.edges.iter().all(|[from, _]| from != state));
        states
    }

    pub fn draw(&self) -> Markup {
        let states = self.states();
        let row = |state: &String| states.iter().position(|known| known == state).unwrap_or_default();
        let mut edges = BTreeMap::from_iter(self.edges.iter().map(|[from, to]| ((row(from), row(to)), false)));
        edges.extend(self.state_path.windows(2).map(|step| ((row(&step[0]), row(&step[1])), true)));
        let mut edges = Vec::from_iter(edges);
        edges.sort_by_key(|(_, is_taken)| *is_taken);
        html! {
            svg.fsm role="img" aria-label={ "The path taken: " (self.state_path.join(", ")) }
                viewBox={ "0 -2 " (WIDTH + 2 * MARGIN) " " (states.len() * ROW) } {
                defs { @for name in ["tip", "taken-tip"] {
                    marker id=(name) viewBox="0 0 8 8" refX="7" refY="4" markerWidth="7" markerHeight="7"
                        markerUnits="userSpaceOnUse" orient="auto" {
                        path d="M0 0 8 4 0 8z" {}
                    }
                } }
                @for ((from, to), is_taken) in edges { path.edge.taken[is_taken] d=(curve(from, to)) {} }
                @for (n, state) in states.iter().enumerate() {
                    @let visits = self.state_path.iter().filter(|visited| visited == state).count();
                    g.visited[visits > 0].current[*state == self.current_state] {
                        rect x=(MARGIN) y=(n * ROW) width=(WIDTH) height=(HEIGHT) rx="8" {}
                        text x=(MARGIN + WIDTH / 2) y=(n * ROW + HEIGHT / 2) {
                            (trama_shared::input::clip(state, LONGEST_LABEL)) @if visits > 1 { " ×" (visits) }
                        }
                    }
                }
            }
        }
    }
}

fn curve(from: usize, to: usize) -> String {
    if to == from + 1 {
        return format!("M{} {}V{}", MARGIN + WIDTH / 2, from * ROW + HEIGHT, to * ROW);
    }
    let bow = (20 + 9 * from.abs_diff(to)).min(MARGIN * 5 / 4) as i64;
    let (x, bow) = if to > from { (MARGIN + WIDTH, bow) } else { (MARGIN, -bow) };
    let (start, end) = (from * ROW + HEIGHT / 2 + 5, to * ROW + HEIGHT / 2 - 5);
    format!("M{x} {start}C{0} {start} {0} {end} {x} {end}", x as i64 + bow)
}
