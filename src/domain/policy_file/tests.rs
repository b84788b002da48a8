use super::LARGEST_FILE;
use crate::domain::fixtures::policy;
use crate::domain::policy::Policy;
use crate::domain::time::Span;

const CLEAN: &str = "version: 1\nregions: [us-east-1]\nrules:\n  - name: idle\n    resource: instance\n    when: idle\n    floor: 5%\n    for: 6h\n    action: stop\n";

fn parse(text: impl AsRef<[u8]>) -> Result<Policy, String> {
    Policy::parse(text.as_ref(), "p.yaml").map_err(|error| error.to_string())
}

#[test]
fn what_is_left_out_gets_its_documented_default() {
    let rules = policy("{name: a, resource: instance, when: idle, action: stop}, {name: b, resource: endpoint, when: idle, action: delete}, {name: c, resource: volume, when: orphaned, action: delete}").rules;
    let defaults: Vec<_> = rules.iter().map(|rule| (rule.window, rule.grace)).collect();
    assert_eq!(
        defaults,
        [(Span::hours(6), Span::hours(2)), (Span::days(8), Span::hours(24)), (Span::days(14), Span::days(7))]
    );
}

#[test]
fn other_spellings_and_encodings_mean_the_same() {
    let clean = parse(CLEAN).unwrap();
    let edits = [
        ("\n", "\r\n"),
        ("version: 1", "\u{feff}---\nversion: \"1\""),
        ("5%", "5"),
        ("5%", "5 %"),
        ("6h", "6 hours"),
        ("6h", "360m"),
        ("instance", "Instance"),
        ("[us-east-1]", "us-east-1"),
    ];
    for (from, to) in edits {
        assert_eq!(parse(CLEAN.replace(from, to)).as_ref(), Ok(&clean), "{to:?}");
    }
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            parse(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(encode).collect::<Vec<_>>()).as_ref(),
            Ok(&clean)
        );
    }
}

#[test]
fn malformed_text_and_utf_16_with_no_mark_are_refused() {
    let unmarked = |encode: fn(u16) -> [u8; 2]| Vec::from_iter(CLEAN.encode_utf16().flat_map(encode));
    let cut_short = [&[0xFF, 0xFE], &unmarked(u16::to_le_bytes)[..21]].concat();
    for bytes in [unmarked(u16::to_le_bytes), unmarked(u16::to_be_bytes), cut_short, b"version: \xFF".to_vec()] {
        assert!(parse(bytes).is_err_and(|error| error.contains("save it as UTF-8")));
    }
}

#[test]
fn a_mistake_is_named_with_its_place_and_its_fix() {
    let cases = [
        ("floor", "flor", "line 7, column 5: unknown key `flor`: did you mean `floor`?"),
        ("for: 6h", "floor: 6%", "line 8, column 5: duplicate key `floor`"),
        ("6h", "6", "line 8, column 10: `6` has no unit"),
        ("5%", "500%", "line 7, column 12: `500%` is out of range"),
        ("5%", "0.05", "`0.05` could mean 5% or 0.05%"),
        ("stop", "delete", "line 9, column 13: `delete` is not an action"),
        ("us-east-1", "us-east1", "line 2, column 11: `us-east1` is not an AWS region: did you mean us-east-1?"),
        ("floor: 5%", "select:", "this has no value"),
        ("floor: 5%", "keep_last: 2", "`keep_last` does nothing"),
        ("version: 1", "version: 2", "upgrade gpusweep"),
        (CLEAN, "# nothing yet\n", "line 1, column 1: the policy is empty"),
    ];
    for (from, to, expected) in cases {
        let error = parse(CLEAN.replace(from, to)).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(parse("#".repeat(LARGEST_FILE + 1)).unwrap_err().contains("256 KiB"));
}

#[test]
fn only_a_rule_that_is_wholly_hidden_is_warned_of() {
    let (all, g5) = ("resource: instance, when: idle", "resource: instance, when: idle, select: {types: ['g5.*']}");
    assert_eq!(policy(&format!("{{name: a, {all}}}, {{name: b, {g5}, action: stop}}")).warnings().len(), 1);
    assert_eq!(policy(&format!("{{name: a, {g5}}}, {{name: b, {all}, action: stop}}")).warnings().len(), 0);
}

#[test]
fn keeping_the_disk_under_a_timer_is_warned_of_since_it_keeps_nothing() {
    let warnings = |keys: &str| policy(&format!("{{name: a, resource: instance, action: stop, {keys}}}")).warnings();
    assert!(warnings("when: overdue, local_disk: keep")[0].contains("erases its disk"));
    assert!(warnings("when: overdue").is_empty() && warnings("when: idle, local_disk: keep").is_empty());
}

#[test]
fn a_rules_fingerprint_is_the_same_in_every_release() {
    insta::assert_snapshot!(parse(CLEAN).unwrap().rules[0].fingerprint());
}

#[test]
fn so_is_that_of_every_kind_and_condition_with_and_without_its_keys() {
    let rules = policy(
        "{name: a, resource: instance, when: idle},
         {name: b, resource: instance, when: idle, action: stop, for: 3h, grace: 1h, floor: 2%, busy_cpu: 2,
          busy_network: 1MB, busy_share: 9%, local_disk: discard, dry_run: true,
          select: {tags: {team: a}, missing_tags: [b], types: [g5.*]}},
         {name: c, resource: instance, when: oversized, action: downsize},
         {name: d, resource: instance, when: oversized, action: tag, headroom: 9%, to: g5.xlarge, set_tags: {a: b}},
         {name: e, resource: instance, when: overdue, action: stop},
         {name: f, resource: endpoint, when: idle, action: delete},
         {name: g, resource: endpoint, when: oversized, action: downsize, to: ml.g5.xlarge},
         {name: h, resource: volume, when: orphaned, action: delete},
         {name: i, resource: volume, when: orphaned, action: notify, keep_snapshot: 9d},
         {name: j, resource: checkpoint, when: stale, action: delete, under: 's3://runs/a'},
         {name: k, resource: checkpoint, when: stale, under: 's3://runs/b', keep_last: 1, allow_irreversible: true,
          name_pattern: 'm_*_{step}.pt'},
         {name: l, resource: other, when: billing}",
    );
    let lines = rules.rules.iter().map(|rule| format!("{} {}: {}\n", rule.resource, rule.when, rule.fingerprint()));
    insta::assert_snapshot!("fingerprints", lines.collect::<String>());
}
