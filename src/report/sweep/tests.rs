use crate::domain::attribution::{By, View};
use crate::report::{Format, Layout, write};

#[test]
fn the_table_reads_well_at_80_columns() {
    let mut bytes = Vec::new();
    write(&mut bytes, &crate::demo::report().unwrap(), Format::Table, Layout::PLAIN).unwrap();
    let table = String::from_utf8(bytes).unwrap();
    assert!(table.lines().all(|line| line.chars().count() <= 80));
    insta::assert_snapshot!(table);
}

#[test]
fn the_demo_is_as_recorded_in_every_other_format() {
    let mut report = crate::demo::report().unwrap();
    report.run_id = "20260302T090000Z-000000".to_owned();
    for format in [Format::Json, Format::Csv, Format::Markdown, Format::Html] {
        let mut bytes = Vec::new();
        write(&mut bytes, &report, format, Layout::PLAIN).unwrap();
        insta::assert_snapshot!(format!("{format:?}").to_lowercase(), String::from_utf8(bytes).unwrap());
    }
}

#[test]
fn a_namespace_is_not_called_a_tag_and_a_discount_is_not_claimed_for_billed_prices() {
    let mut report = crate::demo::report().unwrap().seen_as(&View { by: By::Namespace, team: None });
    report.discount_percent = 15.0;
    let mut bytes = Vec::new();
    write(&mut bytes, &report, Format::Markdown, Layout::PLAIN).unwrap();
    let text = String::from_utf8(bytes).unwrap();
    assert!(text.contains("| (no namespace) |") && text.contains("not off spot or billed ones"), "{text}");
}
