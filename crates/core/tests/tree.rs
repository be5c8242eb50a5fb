//! The paged tree against a plain map.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use truemark_core::{Content, Difference, Kind, NodePath, Page, Pages, Scratch, Tree, Version};

type Model = BTreeMap<NodePath, Version>;

fn path(number: u32) -> NodePath {
    NodePath::new(&format!("{:03}/{number}", number / 40)).unwrap()
}

fn version(number: u8) -> Version {
    Content::of(&[number]).as_kind(Kind::from_code(number % 3).unwrap())
}

/// Runs of neighbouring paths that are written or removed, so that whole pages come and go.
fn edits() -> impl Strategy<Value = BTreeMap<NodePath, Option<Version>>> {
    let run = (0..6000_u32, prop_oneof![1..3_u32, 1..3000_u32], any::<Option<u8>>());
    vec(run, 0..5).prop_map(|runs| {
        let expand = |(start, length, written): (u32, u32, Option<u8>)| {
            (start..start + length).map(move |number| (path(number), written.map(version)))
        };
        runs.into_iter().flat_map(expand).collect()
    })
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_tree_is_its_content_however_it_came_about(steps in vec(edits(), 1..6), probe in 0..9000_u32) {
        let (pages, mut tree, mut model) = (Scratch::default(), Tree::default(), Model::new());
        for step in steps {
            let (old_tree, old_model) = (tree, model.clone());
            tree = tree.edit(step.clone(), &pages)?;
            model.retain(|path, _| !step.contains_key(path));
            model.extend(step.iter().filter_map(|(path, version)| Some((path.clone(), (*version)?))));

            prop_assert_eq!(tree, Tree::of(model.clone(), &Scratch::default())?);
            prop_assert_eq!(tree.len, model.len() as u64);
            prop_assert_eq!(tree.get(&path(probe), &pages)?, model.get(&path(probe)).copied());
            let listed: Vec<_> = tree.entries_from(&path(probe), &pages).collect::<Result<_, _>>()?;
            prop_assert!(listed.iter().map(|(path, version)| (path, version)).eq(model.range(path(probe)..)));
            let differences = step.into_iter().map(|(path, after)| Difference { before: old_model.get(&path).copied(), path, after });
            prop_assert!(old_tree.diff(tree, &pages)?.into_iter().eq(differences.filter(|difference| difference.before != difference.after)));
        }
    }

    #[test]
    fn a_page_decodes_only_from_its_own_encoding(count in 1..20_u32, at in any::<prop::sample::Index>(), byte in any::<Option<u8>>()) {
        let pages = Scratch::default();
        let tree = Tree::of((0..count).map(|number| (path(number * 40), version(number as u8))), &pages)?;
        let page = pages.load(tree.root.unwrap())?;
        let mut bytes = page.encode();
        let decoded = Page::decode(&bytes).unwrap();
        prop_assert_eq!((decoded.nodes(), decoded.encode()), (page.nodes(), page.encode()));
        let at = at.index(bytes.len());
        match byte {
            Some(byte) => bytes[at] = byte,
            None => bytes.truncate(at),
        }
        prop_assert!(Page::decode(&bytes).is_none_or(|decoded| decoded.encode() == bytes));
    }
}
