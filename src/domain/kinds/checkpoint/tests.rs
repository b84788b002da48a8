use std::collections::BTreeSet;

use proptest::prelude::*;

use super::data::{Object, Tree, is_member};
use crate::domain::fetched::Fetched;
use crate::domain::finding::Verdict;
use crate::domain::fixtures::{Scene, seeded};
use crate::domain::s3::S3Address;
use crate::domain::time::Span;

/// For each layout, a checkpoint's name and files, with `#` for its step. The last file is what makes it complete.
const LAYOUTS: [(&str, &[&str]); 14] = [
    ("checkpoint-#", &["/model.safetensors", "/optimizer.pt", "/trainer_state.json"]),
    ("checkpoint-#", &["/global_step#/mp_rank_00_model_states.pt", "/training_args.bin", "/trainer_state.json"]),
    ("global_step#", &["/zero_pp_rank_0_mp_rank_00_optim_states.pt", "/mp_rank_00_model_states.pt"]),
    ("iter_#", &["/args.json", "/mp_rank_00/model_optim_rng.pt"]),
    ("step-#", &["/__0_0.distcp", "/.metadata"]),
    ("#", &["/default/d/0a1b", "/_CHECKPOINT_METADATA"]),
    ("ckpt-#", &[".data-00000-of-00001", ".index"]),
    ("epoch=1-step=#.ckpt", &[""]),
    ("ckpt_#.pt", &[""]),
    ("ep0-ba#", &["/__0_0.distcp", "/.metadata"]),
    ("global_step_#", &["/actor/model_world_size_2_rank_0.pt", "/actor/model_world_size_2_rank_1.pt"]),
    ("checkpoint_#", &["/model.safetensors", "/optimizer.bin", "/random_states_0.pkl"]),
    ("checkpoint-#", &["/unet/diffusion_pytorch_model.safetensors", "/optimizer.bin", "/random_states_0.pkl"]),
    ("epoch_#", &["/model.safetensors", "/recipe_state.pt"]),
];

const STRANGERS: [&str; 9] = [
    "shard_7.pt",
    "fold_3.pt",
    "llama/model.safetensors",
    "epoch_1.png",
    "step_1.json",
    "footstep_1.pt",
    "2021/data.parquet",
    "checkpoint-7b/trainer_state.json",
    "model-00001-of-00004.safetensors",
];

fn written(layout: usize, step: u32, days_ago: i64, is_whole: bool) -> Vec<Object> {
    let (name, files) = LAYOUTS[layout];
    let files = &files[..files.len() - usize::from(!is_whole)];
    files.iter().map(|file| old(&format!("{name}{file}").replace('#', &step.to_string()), days_ago)).collect()
}

fn old(key: &str, days_ago: i64) -> Object {
    Object::aged(&format!("run/{key}"), 1 << 20, Span::days(days_ago))
}

fn scene(objects: &[Object], keep_last: usize, pointer: &str) -> Scene {
    let mut scene = Scene::new(&format!(
        "{{name: r, resource: checkpoint, under: 's3://bucket', when: stale, keep_last: {keep_last}, action: delete}}"
    ));
    let text = |key: &str| if key.ends_with(".json") { r#"{"loss": NaN}"#.to_owned() } else { pointer.to_owned() };
    scene.estate.trees = Fetched::Known(vec![Tree::of(S3Address::parse("s3://bucket/").unwrap(), objects, &[], text)]);
    scene.estate.references = Fetched::Known(Default::default());
    scene
}

fn flagged(scene: &Scene) -> Vec<String> {
    let flagged = scene.findings().into_iter().filter(|finding| finding.verdict == Verdict::Flagged);
    flagged.map(|finding| finding.id.replace("s3://bucket/", "")).collect()
}

#[test]
fn every_layout_is_pruned_down_to_its_last() {
    for (layout, (name, _)) in LAYOUTS.iter().enumerate() {
        let objects = [written(layout, 500, 60, true), written(layout, 1000, 50, true)].concat();
        assert_eq!(flagged(&scene(&objects, 1, "")), [format!("run/{}", name.replace('#', "500"))]);
    }
}

#[test]
fn a_restarted_run_keeps_its_highest_and_its_newest_and_ignores_the_half_written() {
    let objects = [
        written(0, 9900, 60, true),
        written(0, 10_000, 59, true),
        written(0, 100, 50, true),
        written(0, 200, 49, false),
    ]
    .concat();
    assert_eq!(flagged(&scene(&objects, 1, "")), ["run/checkpoint-9900"]);
}

#[test]
fn one_with_fewer_objects_than_the_one_before_is_not_counted_and_goes_only_when_it_is_superseded() {
    let short =
        |step, days_ago| written(0, step, days_ago, true).into_iter().filter(|it| !it.key.ends_with("optimizer.pt"));
    let mut objects = written(0, 100, 60, true);
    objects.extend(short(200, 59));
    assert_eq!(flagged(&scene(&objects, 1, "")), [""; 0]);
    objects.extend(written(0, 300, 58, true));
    assert_eq!(flagged(&scene(&objects, 1, "")), ["run/checkpoint-100", "run/checkpoint-200"]);
}

#[test]
fn a_best_or_scored_name_stays() {
    let objects = ["best_step1.pt", "best_step2.pt", "epoch=1-val_loss=0.31.ckpt", "epoch=2-val_loss=0.45.ckpt"]
        .map(|key| old(key, 60));
    assert_eq!(flagged(&scene(&objects, 1, "")), [""; 0]);
}

#[test]
fn shards_go_together_and_folds_are_runs_of_their_own() {
    let keys = [
        "ckpt_1_rank0.pt",
        "ckpt_1_rank1.pt",
        "ckpt_2_rank0.pt",
        "ckpt_2_rank1.pt",
        "fold1_epoch9.pt",
        "fold2_epoch3.pt",
    ];
    assert_eq!(flagged(&scene(&keys.map(|key| old(key, 60)), 1, "")), ["run/ckpt_1_rank*.pt"]);
}

#[test]
fn an_experiment_with_a_step_in_its_name_is_not_one_checkpoint() {
    let folders = ["step1", "step1/checkpoint-10", "step1/checkpoint-20", "step2", "step2/checkpoint-10"];
    let objects: Vec<_> = folders
        .iter()
        .flat_map(|folder| ["model.safetensors", "trainer_state.json"].map(|file| old(&format!("{folder}/{file}"), 60)))
        .collect();
    assert_eq!(flagged(&scene(&objects, 1, "")), ["run/step1/checkpoint-10"]);
}

#[test]
fn what_sagemaker_names_stays_and_its_longer_namesake_does_not() {
    let mut scene =
        scene(&[written(0, 100, 60, true), written(0, 1000, 59, true), written(0, 2000, 58, true)].concat(), 1, "");
    scene.estate.references = Fetched::Known(
        [("model m".to_owned().into(), S3Address::find_in("https://bucket.s3.amazonaws.com/run/checkpoint-100"))]
            .into(),
    );
    assert_eq!(flagged(&scene), ["run/checkpoint-1000"]);
    scene.estate.references = Fetched::Failed("denied".to_owned());
    assert_eq!(flagged(&scene), [""; 0]);
}

/// What people put in a name to tell models apart, with `#` for its number.
const SETTINGS: [&str; 22] = [
    "x#",
    "#",
    "fold#",
    "fold_#",
    "seed#",
    "seed=#",
    "lr0.00#",
    "bs#",
    "b0_#",
    "#b",
    "rank#",
    "lora_rank_#",
    "part#",
    "v#",
    "stage#",
    "2025030#",
    "max_step_#",
    "num_epoch#",
    "warmup_step#",
    "ckpt#",
    "trial-#",
    "#px",
];
/// How people count a training's progress.
const COUNTERS: [&str; 7] = ["epoch#", "epoch_#", "epoch=#", "step#", "step-#", "iter_#", "global_step_#"];
/// A finished training's output folder, in the forms that it comes in.
const OUTPUTS: [&[&str]; 5] = [
    &["/model.safetensors", "/config.json"],
    &["/model.safetensors", "/trainer_state.json"],
    &["/adapter_model.safetensors", "/trainer_state.json", "/all_results.json"],
    &["/model_index.json", "/unet/diffusion_pytorch_model.safetensors"],
    &["/checkpoint-500/model.safetensors", "/checkpoint-500/trainer_state.json"],
];

/// Names that are written one after another, each with its files.
#[derive(Clone, Debug)]
struct Family {
    members: Vec<(String, &'static [&'static str])>,
    is_one_run: bool,
}

/// The counter always rises with time, as it would in one run. Only a setting that changes shows separate models.
fn family() -> impl Strategy<Value = Family> {
    let parts =
        (prop::sample::select(&SETTINGS[..]), prop::sample::select(&COUNTERS[..]), prop::sample::select(&OUTPUTS[..]));
    (parts, prop::collection::btree_set(1..5000_u32, 2..7), 0..7).prop_map(
        |((setting, counter, output), steps, shape)| {
            let member = |(place, step): (usize, u32)| {
                let (own, first) = (setting.replace('#', &(place + 1).to_string()), setting.replace('#', "1"));
                let (count, two_numbers) = (counter.replace('#', &step.to_string()), format!("{}_{step}", place + 1));
                match shape {
                    0 => (format!("NAME_{count}.pt"), &[""][..]),
                    1 | 2 => (format!("NAME_{first}_{count}.pth"), &[""][..]),
                    3 => (format!("NAME_{own}_{count}.pt"), &[""][..]),
                    4 => (format!("NAME_{count}_{own}.safetensors"), &[""][..]),
                    5 => (format!("NAME_{}.pt", counter.replace('#', &two_numbers)), &[""][..]),
                    _ => (format!("NAME-{count}"), output),
                }
            };
            Family { members: steps.into_iter().enumerate().map(member).collect(), is_one_run: shape <= 2 }
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_run_loses_its_newest_complete_checkpoint_a_pointed_to_one_or_a_stranger(
        layout in 0..LAYOUTS.len(),
        saves in prop::collection::btree_map(1..3000_u32, (31..400_i64, prop::bool::weighted(0.8)), 1..12),
        keep_last in 1..4_usize,
        pointed in any::<prop::sample::Index>(),
    ) {
        let checkpoints: Vec<_> = saves.iter().map(|(step, (age, is_whole))| (*step, *age, *is_whole, written(layout, *step, *age, *is_whole))).collect();
        let (pointed_step, .., pointed_objects) = pointed.get(&checkpoints);
        let strangers = STRANGERS.map(|key| old(key, 500));
        let mut objects: Vec<Object> = checkpoints.iter().flat_map(|(.., objects)| objects.clone()).chain(strangers.clone()).collect();
        objects.push(Object { size: 20, ..old("latest", 31) });
        let pointer = format!("/scratch/out/{}\n", LAYOUTS[layout].0.replace('#', &pointed_step.to_string()));
        let doomed = flagged(&scene(&objects, keep_last, &pointer));
        let survives = |objects: &[Object]| objects.iter().all(|object| !doomed.iter().any(|path| is_member(path, &object.key)));

        let whole: Vec<_> = checkpoints.iter().filter(|(_, _, is_whole, _)| *is_whole).collect();
        prop_assert!(whole.iter().rev().take(keep_last).all(|(.., objects)| survives(objects)));
        let newest_age = whole.iter().map(|(_, age, ..)| *age).min();
        prop_assert!(whole.is_empty() || whole.iter().any(|(_, age, _, objects)| Some(*age) == newest_age && survives(objects)));
        prop_assert!(survives(pointed_objects) && survives(&strangers));
        prop_assert!(checkpoints.iter().all(|(_, _, is_whole, objects)| *is_whole || survives(objects)));
        for (step, age, _, objects) in &whole {
            prop_assert!(survives(objects) || whole.iter().any(|(later, its_age, ..)| later > step && its_age <= age));
        }
    }

    #[test]
    fn no_separate_model_is_ever_stale_and_every_true_run_is_pruned_to_its_last(
        families in prop::collection::vec(family(), 1..8),
        keep_last in 1..4_usize,
    ) {
        let (mut objects, mut superseded) = (Vec::new(), BTreeSet::new());
        // They all share one folder, and each has a name of its own.
        for (stem, family) in ["vit", "net", "gan", "sft", "clip", "unet", "lm"].into_iter().zip(&families) {
            for (place, (name, files)) in family.members.iter().enumerate() {
                let name = name.replace("NAME", stem);
                objects.extend(files.iter().map(|file| old(&format!("{name}{file}"), 300 - place as i64)));
                if family.is_one_run && place + keep_last < family.members.len() {
                    superseded.insert(format!("run/{name}"));
                }
            }
        }
        let stale = BTreeSet::from_iter(flagged(&scene(&objects, keep_last, "")));
        let is_same = |found: &String, name: &String| is_member(found, name) || found == name;
        prop_assert!(stale.iter().all(|found| superseded.iter().any(|name| is_same(found, name))), "{stale:?}");
        prop_assert_eq!(stale.len(), superseded.len(), "{:?} of {:?}", stale, superseded);
    }

    #[test]
    fn no_key_or_pointer_makes_it_panic(keys in prop::collection::vec("(ckpt|step|-of-|rank|[0-9]{1,25}|[/._=é*-]|\\.pt|\\.index|latest){1,9}", 1..20), pointer in ".*") {
        let objects: Vec<Object> = keys.iter().map(|key| old(key, 60)).collect();
        prop_assert!(flagged(&scene(&objects, 1, &pointer)).len() < objects.len());
    }
}
