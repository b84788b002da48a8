//! What may be said in Slack, and when.

use super::{Auditor, GRACE, Promise, UNSEEN, Warned};
use crate::domain::kind::Kind;
use crate::domain::notice::{News, Notice};
use crate::domain::policy::Action;
use crate::domain::progress::Conclusion;
use crate::domain::time::{DAY, Span};
use crate::engine::simulation::process::Process;
use crate::engine::simulation::world::{World, kind_of};

/// A message can slip by a second between its turn and Slack, and so share that second with the next.
const MOST_IN_A_SECOND: usize = 2;
const FORGOTTEN_AFTER_DUE: Span = Span::days(3);
/// A process that began before an edit runs the old policy, and can be suspended for this long.
const OLD_POLICY_LINGERS: Span = Span::hours(4);

impl Auditor {
    pub fn see_message(&mut self, by: &Process<'_>, world: &World, notices: &[Notice]) {
        let now = world.now;
        if by.is_shared && by.luck.is_sound() && self.full_until.is_none_or(|until| until < by.began_at) {
            self.turns.push(now);
            let at_once = self.turns.iter().rev().take_while(|at| **at == now).count();
            self.require(at_once <= MOST_IN_A_SECOND, Promise::Telling, "Slack's rate was passed", || now.to_string());
        }
        for Notice { at, news, finding, .. } in notices {
            let id = &finding.id;
            self.note(world, id, format!("{} {news:?} by {by}", finding.action));
            if matches!(news, News::Warning { .. }) {
                self.see_warning(by, world, id, finding.action);
                continue;
            }
            self.see_news(world, id, news);
            let is_routine = matches!(news, News::Ended(ending) if ending.conclusion == Conclusion::Done);
            if world.desks.contains_key(id) && is_routine {
                self.count("left off");
                let is_unused = self.past(&world.scope, id).owed.has_been_given_up;
                self.require_of(world, id, is_unused, Promise::Wake, "a routine night was told of");
            }
            let (past, text) = (self.past(&world.scope, id), format!("{at} {news:?}"));
            past.told_at = Some(now);
            let is_new = !past.news.contains(&text);
            past.news.extend(by.luck.is_sound().then_some(text));
            self.require_of(world, id, is_new, Promise::Telling, "news was told twice");
        }
    }

    fn see_warning(&mut self, by: &Process<'_>, world: &World, id: &str, action: Action) {
        let (now, team) = (world.now, by.team.name);
        self.count("warning");
        let is_allowed = !self.is_paused_for(world, Span::seconds(2));
        self.require_of(world, id, is_allowed, Promise::Telling, "a warning was sent in a pause");

        if world.desks.contains_key(id) {
            return self.see_standing_notice(by, world, id);
        }
        let (edited_at, full_until) = (self.edited_at.get(team).copied(), self.full_until);
        let past = self.past(&world.scope, id);
        // A volume's use can first come to light when a sweep looks back, by whole days, to its warning.
        let comes_to_light = if kind_of(id) == Kind::Volume { DAY } else { Span::ZERO };
        let touched_at = world.touched_at.get(id).map(|at| *at + comes_to_light);
        let causes = [past.changed_at, touched_at, edited_at.map(|at| at + OLD_POLICY_LINGERS)];
        let has_cause = |earlier: &Warned| {
            !earlier.is_recorded
                || by.was_suspended()
                || now - earlier.at > GRACE + FORGOTTEN_AFTER_DUE
                || causes.into_iter().flatten().any(|at| at + UNSEEN + UNSEEN > earlier.at)
        };
        let earlier = past.warnings.iter().rfind(|earlier| (earlier.team, earlier.action) == (team, action));
        let needless = earlier.filter(|earlier| !has_cause(earlier)).map(|earlier| earlier.at);
        past.warnings.push(Warned { at: now, action, team, is_recorded: by.luck.is_sound(), is_standing: false });
        if let Some(at) = needless {
            let promise = if full_until >= Some(at) { Promise::Telling } else { Promise::SharedStore };
            self.require_of(world, id, false, promise, "a warning was repeated without cause");
        }
    }
}
