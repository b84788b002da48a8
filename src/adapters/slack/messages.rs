//! What the messages say.

use serde_json::{Value, json};

use super::blocks::{code, command, context, header, moment, prose, quoted, section};
use super::buttons::{self, Button};
use super::{nights, titles};
use crate::domain::finding::Finding;
use crate::domain::format::{dollars, shell_word};
use crate::domain::kinds::checkpoint::data::{KEEP_OBJECT, split_key};
use crate::domain::kinds::instance::stop;
use crate::domain::kinds::{definition, spelling, summarize_run, undo_by_hand};
use crate::domain::notice::{News, Notice, unprotected_production};
use crate::domain::policy::{Action, Condition};
use crate::domain::progress::Conclusion;
use crate::domain::s3::S3Address;
use crate::domain::tags::{KEEP, to_type};

/// Slack's limit is 50, and the header takes one.
const MOST_BLOCKS: usize = 49;
/// Slack documents 40,000 characters, but has refused blocks near 13,000.
pub const MOST_BYTES: usize = 11_000;

#[derive(Clone)]
pub struct Style {
    pub has_buttons: bool,
    /// Whether a command must name its account, since an owner may not have the policy that lists them.
    pub names_accounts: bool,
    /// The store's address, which an owner's `undo` needs and their shell may lack.
    pub store: Option<String>,
    /// Whether to leave out why each was reclaimed, so that many fit in one message.
    pub is_brief: bool,
}

pub fn fit(notices: &[Notice], style: &Style) -> usize {
    fit_as(notices, &Style { is_brief: true, ..style.clone() })
}

fn fit_as(notices: &[Notice], style: &Style) -> usize {
    let (mut blocks, mut bytes) = (0, 0);
    let fits = |group: &&[Notice]| {
        let own = group_blocks(group, style);
        blocks += own.len();
        bytes += own.iter().map(|block| block.to_string().len() + 1).sum::<usize>();
        blocks <= MOST_BLOCKS && bytes <= MOST_BYTES
    };
    let fitting: usize = groups(notices).take_while(fits).map(<[Notice]>::len).sum();
    fitting.max(groups(notices).next().map_or(0, <[Notice]>::len))
}

/// Each notice alone, but the same news of one run's checkpoints together.
fn groups(notices: &[Notice]) -> impl Iterator<Item = &[Notice]> {
    let gist = |notice: &Notice| match &notice.news {
        News::Ended(ending) | News::Undone(ending) => (std::mem::discriminant(&notice.news), Some(ending.conclusion)),
        news => (std::mem::discriminant(news), None),
    };
    notices.chunk_by(move |a, b| {
        a.finding.run.is_some()
            && (&a.finding.run, &a.finding.rule, gist(a)) == (&b.finding.run, &b.finding.rule, gist(b))
    })
}

fn group_blocks(group: &[Notice], style: &Style) -> Vec<Value> {
    let Some(first) = group.first() else { return Vec::new() };
    let run = summarize_run(&group.iter().map(|notice| &notice.finding).collect::<Vec<_>>());
    let finding = run.as_ref().unwrap_or(&first.finding);
    let offered = buttons_for(first).filter(|_| style.has_buttons && run.is_none());
    let buttons = offered.map(|offered| buttons::block(&first.finding, offered));
    if let Some(line) = in_brief(first, finding, style).filter(|_| style.is_brief) {
        return [section(&line)].into_iter().chain(buttons).collect();
    }
    let [text, particulars] = notice_blocks(first, finding, style);
    [text].into_iter().chain(buttons).chain([particulars]).collect()
}

fn buttons_for(notice: &Notice) -> Option<&'static [Button]> {
    let is_a_stop = notice.finding.action == Action::Stop;
    match &notice.news {
        _ if is_standing(notice) && is_a_stop => Some(buttons::ON_A_STANDING_NOTICE),
        _ if is_standing(notice) => Some(buttons::ON_A_NOTICE_WITH_NO_START),
        News::Warning { .. } | News::PutOff => Some(buttons::ON_A_WARNING),
        News::Ended(_) => (is_a_stop && is_reclaimed(notice)).then_some(buttons::ON_A_STOP),
        News::Woken(ending) => (is_a_stop && ending.conclusion != Conclusion::Done).then_some(buttons::ON_A_STOP),
        News::Flagged
        | News::Advice(_)
        | News::Underway(_)
        | News::GaveWay(_)
        | News::Undone(_)
        | News::Withdrawn(_) => None,
    }
}

/// Whether its action is done, and still stands.
fn is_reclaimed(notice: &Notice) -> bool {
    matches!(&notice.news, News::Ended(ending) if ending.conclusion == Conclusion::Done && ending.note != stop::IS_BACK)
}

pub fn is_standing(notice: &Notice) -> bool {
    matches!(notice.news, News::Warning { .. }) && notice.finding.off_hours.is_some()
}

pub fn notices(notices: &[Notice], style: &Style) -> Value {
    let title = titles::of(notices);
    let style = &Style { is_brief: fit_as(notices, style) < notices.len(), ..style.clone() };
    let blocks: Vec<Value> =
        [header(&title)].into_iter().chain(groups(notices).flat_map(|group| group_blocks(group, style))).collect();
    json!({ "text": prose(&title), "blocks": blocks })
}

/// One line for a plain stop or scale-down. Anything else has more that its owner must read.
fn in_brief(notice: &Notice, finding: &Finding, style: &Style) -> Option<String> {
    let is_plain =
        finding.off_hours.is_none() && finding.disk_copy.is_none() && unprotected_production(finding).is_none();
    (is_reclaimed(notice) && is_plain && matches!(finding.action, Action::Stop | Action::ScaleDown)).then(|| {
        let owner = finding.owner.as_deref().map(|owner| format!(", of {},", code(owner))).unwrap_or_default();
        let undo = owners_command(finding, style, "undo", "");
        format!("{}{owner} *was {}*. To get it back: {undo}", name(finding), finding.action.participle())
    })
}

fn notice_blocks(Notice { news, undo_until, .. }: &Notice, finding: &Finding, style: &Style) -> [Value; 2] {
    let what = name(finding);
    let run = |verb: &str, more: &str| owners_command(finding, style, verb, more);
    let evidence = format!("Why: {}.", prose(&finding.reason));
    let has_no_address = finding.run.is_some() || !definition(finding.resource).id.is_taken_by_commands();
    let explain = if has_no_address { String::new() } else { format!("The evidence: {}", run("explain", "")) };
    let unprotected =
        unprotected_production(finding).map(|advice| format!(":warning: {}", prose(&advice.text))).unwrap_or_default();
    let when = if finding.action == Action::Suspend { ", once its nodes go" } else { "" };
    let saving = finding.monthly_saving_usd.map(|usd| format!(" That saves {} a month{when}.", dollars(usd)));
    let change = finding.change.as_ref().map(|change| format!(" {}", prose(&change.to_string())));
    let (saving, deed) =
        (saving.unwrap_or_default(), finding.action.participle().to_owned() + &change.unwrap_or_default());
    let (copy, by_hand) = (finding.disk_copy.as_ref(), undo_by_hand(finding).and_then(|line| command(&line)));
    let lines = match news {
        News::Underway(state) => vec![format!(
            ":construction: {what} *is being resized*: {}. The next sweep carries on, and starts it again.",
            prose(state)
        )],
        News::Advice(text) => vec![
            format!(":mag: {what} may need a look. {}", prose(text)),
            "gpusweep will not stop it for this.".to_owned(),
        ],
        News::Warning { due_at } if let Some(terms) = &finding.off_hours => {
            [nights::standing_notice(finding, terms, *due_at, style), vec![what_it_means(finding.action), unprotected]]
                .concat()
        }
        News::Woken(ending) => nights::wake(finding, ending, style),
        News::Warning { due_at } => vec![
            format!(":hourglass_flowing_sand: {what} *will be {deed}* after {}.{saving}", moment(*due_at)),
            what_it_means(finding.action),
            unprotected,
            evidence,
            if finding.loses.is_empty() {
                String::new()
            } else {
                format!("You would lose: {}.", prose(&finding.losses()))
            },
            copy.map(|copy| format!("Saved first: {}.", prose(&copy.in_words()))).unwrap_or_default(),
            by_hand.as_ref().map(|line| format!("Afterwards, this brings it back: {line}")).unwrap_or_default(),
            how_to_keep(finding, style),
        ],
        News::Flagged => {
            let doubt = if finding.is_likely_idle() { "likely " } else { "" };
            let found = format!(":mag: {what} is *{doubt}{}*. gpusweep will not act on it.", finding.when);
            [vec![found, evidence], changes_to_make(finding), vec![explain]].concat()
        }
        News::Withdrawn(why) => {
            vec![format!(
                ":white_check_mark: {what}: *this warning is withdrawn*, as {}. It will not be {deed} without a new one.",
                prose(why)
            )]
        }
        News::PutOff => {
            let limit = finding.guards.iter().map(|hold| format!("{}: {}", hold.detail, hold.lever));
            vec![
                format!(":hourglass_flowing_sand: {what} *is put off*, and will still be {deed} once there is room."),
                limit.map(|limit| format!("Why not yet: {}.", prose(&limit))).collect(),
                how_to_keep(finding, style),
            ]
        }
        News::GaveWay(why) if finding.action == Action::Suspend => vec![
            format!(":leftwards_arrow_with_hook: {what} *is running again*: {}.", prose(why)),
            format!("It is not {deed} again. To have that tried once more: {}", run("snooze", " 1h")),
        ],
        News::GaveWay(why) => vec![
            format!(":leftwards_arrow_with_hook: {what} *has capacity again*: {}.", prose(why)),
            format!("It is not {deed} again. To put back what is left as it was: {}", run("undo", "")),
        ],
        News::Ended(ending) => match ending.conclusion {
            Conclusion::Done if ending.note == stop::IS_BACK => {
                let news = "*was stopped, and is back*: someone has started it again.";
                vec![format!(":leftwards_arrow_with_hook: {what} {news}"), evidence]
            }
            Conclusion::Done if finding.off_hours.is_some() => nights::stays_off(finding, style),
            Conclusion::Done => vec![
                format!(":white_check_mark: {what} *was {deed}*.{saving}"),
                unprotected,
                evidence,
                copy.map(|copy| {
                    format!("Its local disk was saved to {}, and its files come back as it starts.", code(&copy.to))
                })
                .unwrap_or_default(),
                if finding.is_irreversible() {
                    "That cannot be undone.".to_owned()
                } else if let Some(until) = undo_until {
                    let ask = "If that is refused, ask whoever runs gpusweep to run it.";
                    format!(
                        "Now {}.\nTo get it back, by {}: {}. {ask}",
                        prose(&ending.note),
                        moment(*until),
                        run("undo", "")
                    )
                } else if let Some(line) = &by_hand {
                    format!("To get it back: {}, or {line}", run("undo", ""))
                } else if finding.action == Action::ScaleToZero {
                    format!("A request wakes it. To have it stay up as before: {}", run("undo", ""))
                } else if let Some(link) =
                    nights::console(finding).filter(|_| finding.action == Action::Stop && !style.has_buttons)
                {
                    format!("To get it back: {}, or {link} and start it.", run("undo", ""))
                } else {
                    format!("To get it back: {}", run("undo", ""))
                },
            ],
            Conclusion::Failed => vec![
                format!(":rotating_light: {what}: the {} *failed*: {}.", finding.action, prose(&ending.note)),
                explain,
            ],
            Conclusion::Abandoned => {
                let (why, output) = ending.note.split_once('\n').unwrap_or((&ending.note, ""));
                vec![
                    format!(":raised_hand: {what}: the {} was called off: {}.", finding.action, prose(why)),
                    quoted(output),
                    explain,
                ]
            }
        },
        News::Undone(ending) if ending.conclusion == Conclusion::Done => {
            vec![format!(":leftwards_arrow_with_hook: {what} *is back*: {}.", prose(&ending.note))]
        }
        News::Undone(ending) => {
            vec![format!(":rotating_light: {what}: the undo *failed*: {}.", prose(&ending.note)), explain]
        }
    };
    let text = lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    [section(&text), context(&particulars(finding))]
}

/// To anyone who runs a group, "scaled down" would mean terminated.
fn what_it_means(action: Action) -> String {
    let words =
        (action == Action::ScaleDown).then_some("Its members go on standby and are stopped. None is terminated.");
    words.unwrap_or_default().to_owned()
}

/// Where gpusweep cannot safely act: what its owner can change, and what that is worth.
fn changes_to_make(finding: &Finding) -> Vec<String> {
    if finding.when == Condition::Billing {
        let worth = finding
            .monthly_cost_usd
            .map(|usd| format!("If it is not needed, you can save up to {} a month. ", dollars(usd)));
        let worth = worth.unwrap_or_default();
        return finding.advice.iter().map(|advice| format!("{worth}{}", prose(&advice.text))).collect();
    }
    let worth = finding.monthly_saving_usd.map(|usd| format!(", worth {} a month", dollars(usd))).unwrap_or_default();
    let Some(hold) = finding.change_for_its_owner() else { return Vec::new() };
    vec![format!("As {}, the change is yours to make{worth}: {}", prose(&hold.detail), prose(&hold.lever))]
}

/// A gpusweep command about this resource. It names the region, because an endpoint can have a namesake in the owner's.
pub fn owners_command(finding: &Finding, style: &Style, verb: &str, more: &str) -> String {
    let account = if style.names_accounts && !finding.scope().is_cluster() {
        format!("--account {} ", finding.account)
    } else {
        String::new()
    };
    let store =
        style.store.as_deref().filter(|_| verb == "undo").map(|store| format!(" --state {}", shell_word(store)));
    let (id, store) = (spelling(&finding.target()), store.unwrap_or_default());
    let line = format!("gpusweep {verb} {account}{id}{more}{}{store}", finding.scope().region_flag());
    command(&line).unwrap_or_else(|| format!("give its address to {}", code(&format!("gpusweep {verb}"))))
}

fn how_to_keep(finding: &Finding, style: &Style) -> String {
    if let Some(run) = finding.run.as_deref().and_then(|run| S3Address::parse(run).ok()) {
        let key = format!("{}{KEEP_OBJECT}", split_key(&run.key).0);
        // The AWS CLI would take a key that starts with a dash for an option.
        let joint = if key.starts_with('-') { '=' } else { ' ' };
        let put = command(&format!("aws s3api put-object --bucket {} --key{joint}{}", run.bucket, shell_word(&key)));
        let in_words = || format!("put an empty object named {} in its folder.", code(KEEP_OBJECT));
        return format!("To keep the whole run: {}", put.unwrap_or_else(in_words));
    }
    let other_way = match finding.when {
        Condition::Overdue => format!(", or move its timer with {}", owners_command(finding, style, "timer", " 8h")),
        Condition::Oversized => String::new(),
        _ => ", or just use it".to_owned(),
    };
    let platform = definition(finding.resource).platform;
    format!(
        "To keep it: run {}, or add a {} with {}{other_way}.",
        owners_command(finding, style, "snooze", " 3d"),
        platform.tag_noun(),
        to_type(&code(&platform.respell(KEEP)), &code("true"))
    )
}

pub fn name(finding: &Finding) -> String {
    match finding.name.as_deref().filter(|name| *name != finding.id) {
        _ if finding.run.is_some() => format!("Part of the run {}", code(&finding.id)),
        Some(name) => format!("{} ({})", code(name), code(&finding.id)),
        None => code(&finding.id),
    }
}

fn particulars(finding: &Finding) -> String {
    let labelled = |label, value: &Option<String>| value.as_deref().map(|value| format!("{label} {}", code(value)));
    let parts = [
        labelled("owner", &finding.owner).or(Some("no owner tag".to_owned())),
        labelled("team", &finding.team),
        finding.resource_type.as_deref().map(prose),
        finding.monthly_cost_usd.map(|cost| format!("{} a month", dollars(cost))),
        finding.monthly_co2e_kg.filter(|kg| *kg >= 0.5).map(|kg| format!("{kg:.0} kg CO2e")),
        (!finding.scope().is_cluster()).then(|| format!("{} in {}", prose(&finding.region), prose(&finding.account))),
        Some(format!("rule {}", code(&finding.rule))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
