use proptest::prelude::*;

use super::*;
use crate::domain::fixtures::seeded;
use crate::domain::time::HOUR;

fn week(text: &str) -> Result<String, String> {
    Week::parse(text, &Week::default()).map(|week| week.to_string())
}

fn hours(text: &str, zone: &str) -> WorkingHours {
    let week = Week::parse(text, &Week::default()).unwrap();
    WorkingHours { zone: Zone::parse(zone).unwrap(), week, holidays: Holidays::default() }
}

fn at(text: &str) -> Time {
    Time::parse_lenient(text).unwrap()
}

fn window(start: &str, end: &str) -> Window {
    Window { start: at(start), end: at(end) }
}

#[test]
fn the_usual_week_can_be_typed_many_ways() {
    let spellings = "Mon-Fri 9-18~mon–fri 9am–6pm~Mon-Fri~9-18~Monday to Friday, 9 AM to 6 PM~weekdays 0900-1800~\
                     M-F 9-6pm~9am-6 mon - fri~Mon-Fri: 9.00-18.00~mo,tu,we,th,fr 9h-18h~ MON—FRI\u{a0}09:00 – 18:00 ~\
                     Mon-Wed, Thurs & Fri 9 a.m. - 6 p.m.";
    for text in spellings.split('~') {
        assert_eq!(week(text).as_deref(), Ok("Mon-Fri 09:00-18:00"), "{text}");
    }
}

#[test]
fn other_weeks_are_read_as_meant() {
    for (text, meant) in [
        ("Sun-Thu", "Sun-Thu 09:00-18:00"),
        ("Mon-Thu 9-18, Fri 9-noon", "Mon-Thu 09:00-18:00; Fri 09:00-12:00"),
        ("Mon-Fri 9-12 13:30-18", "Mon-Fri 09:00-12:00 13:30-18:00"),
        ("Fri-Mon 22-6", "Fri-Mon 22:00-06:00"),
        ("every day 4pm-midnight", "Mon-Sun 16:00-24:00"),
        ("Sat 10am-2am", "Sat 10:00-02:00"),
        ("Sat 20:00-10:00", "Sat 20:00-10:00"),
        ("Sat 10:00-00:30", "Sat 10:00-00:30"),
        ("24/7", ALWAYS),
        ("daily 06:00-18:00 18:00-06:00", ALWAYS),
    ] {
        assert_eq!(week(text).as_deref(), Ok(meant), "{text}");
    }
}

#[test]
fn what_is_left_out_comes_from_the_usual_week() {
    let usual = Week::parse("Tue-Sat 10-19", &Week::default()).unwrap();
    let read = |text| Week::parse(text, &usual).unwrap().to_string();
    assert_eq!([read("Sun-Thu"), read("7-15")], ["Sun-Thu 10:00-19:00", "Tue-Sat 07:00-15:00"]);
}

#[test]
fn what_could_mean_two_things_is_refused_with_both_spellings() {
    for (text, fix) in [
        ("Mon-Fri 9-5", "write 09:00-17:00 or 09:00-05:00"),
        ("Mon-Fri 09:00-5:30", "write 09:00-17:30 or 09:00-05:30"),
        ("11:00-10:00", "write 11:00-22:00 or 11:00am-10:00am"),
        ("1-6", "write 13:00-18:00 or 01:00-06:00"),
        ("1-6pm", "write 13:00-18:00 or 01:00-18:00"),
        ("14-12", "write 14:00-24:00 or 14:00-12:00"),
        ("10pm-6", "write 22:00-06:00 or 22:00-18:00"),
        ("S-T 9-18", "write Sat or Sun"),
        ("9am-9am", "00:00-24:00"),
        ("Mon-Fri 9-25", "like 09:00-18:00"),
        ("Mon-Fri 9.5-18", "like 09:00-18:00"),
        ("Mon-Fri 9-18 EST", "time zone apart"),
        ("Mon-Fri 9-18, Sat", "Fri 09:00-13:00"),
        (" ", "like Mon-Fri 09:00-18:00"),
    ] {
        let error = week(text).expect_err(text);
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn a_zone_is_a_places_name_in_any_letter_case() {
    assert_eq!(Zone::parse(" america/new_york ").unwrap().name(), "America/New_York");
    assert_eq!(Zone::parse("utc").unwrap().name(), "UTC");
    for (text, fix) in [
        ("EST", "America/New_York"),
        ("gmt", "Europe/London"),
        ("Los Angeles", "America/Los_Angeles"),
        ("Europe/Londn", "Europe/London"),
        ("UTC+2", "write one such as"),
        ("", "write one such as"),
    ] {
        let error = Zone::parse(text).expect_err(text);
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn hours_follow_both_clock_changes() {
    let london = hours("Mon-Fri 9-18", "Europe/London");
    assert_eq!(london.next_shift(at("2027-03-26 12:00")), window("2027-03-26 09:00", "2027-03-26 18:00"));
    assert_eq!(london.next_shift(at("2027-03-26 18:00")), window("2027-03-29 08:00", "2027-03-29 17:00"));
    assert_eq!(london.next_shift(at("2027-10-29 17:00")), window("2027-11-01 09:00", "2027-11-01 18:00"));
}

#[test]
fn a_range_over_midnight_is_an_hour_shorter_or_longer_when_the_clocks_change_in_it() {
    let nights = hours("Sat 22-6", "America/New_York");
    let length = |from| Some(nights.next_shift(at(from))).map(|shift| shift.end - shift.start);
    assert_eq!([length("2027-03-13 12:00"), length("2027-11-06 12:00")], [7, 9].map(|count| Some(HOUR.times(count))));
    assert!(nights.contains(at("2027-01-10 05:59 America/New_York")));
    assert!(!nights.contains(at("2027-01-10 06:00 America/New_York")));
}

#[test]
fn a_working_grace_passes_over_nights_weekends_and_holidays() {
    let mut kolkata = hours("Mon-Fri 9-18", "Asia/Kolkata");
    let end = |hours: &WorkingHours, text| {
        let (length, unit) = GraceUnit::parse(text).unwrap();
        hours.end_of_grace(at("2027-01-22 17:00 Asia/Kolkata"), length, unit)
    };
    assert_eq!(end(&kolkata, "2h"), at("2027-01-22 13:30"));
    assert_eq!(end(&kolkata, "2 working hours"), at("2027-01-25 04:30"));
    assert_eq!(end(&kolkata, "1 working day"), at("2027-01-25 17:00 Asia/Kolkata"));
    kolkata.holidays = Holidays::new([jiff::civil::date(2027, 1, 25)].into());
    assert_eq!(end(&kolkata, "2 working hours"), at("2027-01-26 04:30"));
}

#[test]
fn a_grace_is_spelt_as_it_is_read() {
    for text in ["2h", "1 working hour", "90 working minutes", "3 working days"] {
        assert_eq!(GraceUnit::parse(text).map(|(length, unit)| unit.spell(length)).as_deref(), Ok(text));
    }
    assert_eq!(GraceUnit::parse("2 Business Hours"), GraceUnit::parse("2 working hours"));
    for text in ["working hours", "1 working week", "1 working month", "0 working hours", "61 working days"] {
        assert!(GraceUnit::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_day_off_has_a_night_of_its_own() {
    let utc = hours("Mon-Fri 9-18", "UTC");
    assert_eq!(utc.start_of_night(at("2027-01-23 17:00")), at("2027-01-22 18:00"));
    assert_eq!(utc.start_of_night(at("2027-01-25 03:00")), at("2027-01-24 18:00"));
    assert_eq!(utc.next_morning(at("2027-01-22 15:00")), at("2027-01-23 09:00"));
}

#[test]
fn mangled_hours_are_refused_or_read_back_the_same() {
    crate::fuzz::mutations(&["Mon-Thu 9am–6pm, Fri 09:00-12:30 22-6", "2 working hours", "Asia/Kolkata"], |text| {
        let _ = (GraceUnit::parse(text), Zone::parse(text));
        if let Ok(spelt) = week(text) {
            assert_eq!(week(&spelt), Ok(spelt), "{text}");
        }
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_grace_holds_exactly_its_working_time(start in 0..48_i64, length in 1..47_i64, from in 0..2000_i64, grace in 1..60_i64) {
        let spell = |half_hours: i64| format!("{}:{:02}{}", (half_hours / 2 + 11) % 12 + 1, half_hours % 2 * 30, if half_hours % 48 < 24 { "am" } else { "pm" });
        let hours = hours(&format!("Thu-Sun {}-{}", spell(start), spell(start + length)), "Australia/Adelaide");
        let (step, from) = (Span::minutes(30), at("2027-03-10 00:00") + Span::minutes(30 * from));
        let end = hours.end_of_grace(from, step.times(grace as usize), GraceUnit::WorkingHours);
        let steps = successors(Some(from), |at| Some(*at + step)).take_while(|at| *at < end);
        prop_assert_eq!(steps.filter(|at| hours.contains(*at)).count() as i64, grace);
        prop_assert!(hours.contains(end - Span::seconds(1)));
    }
}

#[test]
fn stored_hours_read_back_though_they_are_too_long_to_type() {
    let days = (0..).zip(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]);
    let day = |(minute, day): (u32, _)| format!("{day} 06:0{minute}-07:00 09:00-11:00 13:00-15:00 17:00-19:00");
    let week = Week::union(days.map(day).map(|text| Week::parse(&text, &Week::default()).unwrap())).unwrap();

    assert!(Week::parse(&week.to_string(), &week).is_err());
    assert_eq!(Week::from_stored(&week.to_string()), Some(week));
}
