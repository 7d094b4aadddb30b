//! Layouts with no transport: what they normalise to, what is refused, and their descriptions.

use std::sync::Arc;

use fastrand::Rng;
use nearwire_core::provider::{Access, Area, RegionId, RegionSink};
use nearwire_core::{Layout, Level, Region, Result, Rights};

fn strided(base: usize, chunk: usize, levels: &[(usize, isize)]) -> Result<Layout> {
    Layout::strided(base, chunk, levels.iter().map(|&(count, stride)| Level::new(count, stride)))
}

fn shown(layout: Result<Layout>) -> String {
    layout.map_or_else(|error| error.to_string(), |layout| format!("{layout:?}"))
}

#[test]
fn equal_layouts_normalise_alike() {
    for whole in [
        strided(8, 4, &[(3, 4), (1, -99), (2, 12)]),
        Layout::indexed(6, [8, 14, 20, 26]),
        Layout::vector([(8, 1), (500, 0), (9, 20), (29, 3)]),
    ] {
        assert_eq!(shown(whole), "Contiguous(8..32)");
    }
    let even = shown(strided(100, 4, &[(6, -10)]));
    assert_eq!(shown(strided(100, 2, &[(2, 2), (2, -10), (3, -20)])), even);
    assert_eq!(shown(Layout::indexed(4, (0..6).map(|at| 100 - 10 * at))), even);
    assert_eq!(shown(Layout::vector((0..6).flat_map(|at| [(100 - 10 * at, 1), (101 - 10 * at, 3)]))), even);
    assert_eq!(Layout::indexed(4096, [5, 6, 7, 1].map(|page| page * 4096)).unwrap().chunk_count(), 2);
    for nothing in
        [strided(5, 0, &[(9, 1)]), strided(5, 9, &[(0, -100)]), Layout::indexed(0, [usize::MAX]), Layout::vector([])]
    {
        assert!(nothing.is_ok_and(|layout| layout.is_empty() && layout.fits(0)));
    }
}

#[test]
fn overflow_is_refused() {
    const MAX: usize = usize::MAX;
    for layout in [
        Layout::contiguous(MAX, 1),
        Layout::vector([(1, MAX)]),
        Layout::vector([(0, MAX), (0, 1)]),
        Layout::indexed(2, [0, MAX - 1]),
        Layout::indexed(MAX / 2, [0, 0, 1]),
        strided(MAX, 1, &[]),
        strided(0, 8, &[(1 << 32, 0), (1 << 32, 0)]),
        strided(0, 1, &[(4, isize::MAX)]),
    ] {
        assert!(shown(layout).contains("overflow"));
    }
    assert!(shown(strided(7, 1, &[(2, -8)])).contains("8 bytes back from its base, which is 7"));
    assert!(shown(strided(MAX - 1, 1, &[(MAX, isize::MIN)])).contains("back from its base"));
}

#[test]
fn a_strided_layout_never_becomes_a_list() {
    let vast = strided(0, 8, &[(1 << 20, 16), (1 << 20, 1 << 25)]).unwrap();
    let mut description = Vec::new();
    assert_eq!(vast.describe(12, usize::MAX, 0, &mut description), (8 << 40) - 12);
    assert!(description.len() < 100);
    assert_eq!(vast.chunks(vast.len() - 3).next(), Some(vast.span().end - 3..vast.span().end));
}

struct Nobody;

impl RegionSink for Nobody {
    fn region_dropped(&self, _: RegionId) {}
}

#[test]
fn a_destination_is_refused_exactly_if_it_overlaps() {
    let (mut rng, sink) = (Rng::with_seed(1), Arc::new(Nobody));
    let key = Region::new(vec![0u8; 1000].into(), Rights::ALL, sink.clone()).unwrap().key();
    let mut verdicts = [0; 2];
    for _ in 0..20_000 {
        let layout = match rng.u8(..3) {
            0 => strided(500, rng.usize(1..4), &[(); 3].map(|()| (rng.usize(1..5), rng.isize(-30..30)))),
            1 => Layout::indexed(rng.usize(1..9), [(); 5].map(|()| rng.usize(..90))),
            _ => Layout::vector([(); 5].map(|()| (rng.usize(..90), rng.usize(..9)))),
        };
        let layout = layout.unwrap();
        let is_disjoint = layout.chunks(0).flatten().collect::<std::collections::BTreeSet<_>>().len() == layout.len();
        let (from, to) = (vec![0u8; layout.len()].into(), key.at(&layout));
        assert_eq!(Access::put(&from, &to, &*sink).is_ok(), is_disjoint, "{layout:?}");
        verdicts[usize::from(is_disjoint)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 2000));
}

#[test]
fn every_length_of_chunk_is_copied_whole() {
    let source = Vec::from_iter((0..4000).map(|at| (at % 251) as u8 + 1));
    for chunk in 1..600 {
        let spaced = |gap: usize| strided(3, chunk, &[(3, (chunk + gap).cast_signed())]).unwrap();
        let listed = Layout::indexed(chunk, [2 * chunk + 9, 0, chunk + 1]).unwrap();
        let ragged = Layout::vector([(2000, chunk - 1), (0, chunk + 1), (1000, chunk)]).unwrap();
        let all = [spaced(0), spaced(7), listed, ragged];
        for (from, to) in all.iter().flat_map(|from| all.iter().map(move |to| (from, to))) {
            let (mut found, mut expected) = (vec![0; 4000], vec![0; 4000]);
            Area::from(&source[..])
                .select(from)
                .unwrap()
                .copy_to(Area::from(&mut found[..]).select(to).unwrap(), 0..3 * chunk);
            from.chunks(0).flatten().zip(to.chunks(0).flatten()).for_each(|(from, to)| expected[to] = source[from]);
            assert!(found == expected, "{from:?} to {to:?}");
        }
    }
}

#[test]
fn descriptions_add_up_to_their_layout() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..3000 {
        // Some lists span more than 32 bits.
        let mut offset = || rng.usize(..1000) + (usize::from(rng.u8(..20) == 0) << 31) * rng.usize(..5);
        let offsets = [(); 40].map(|()| offset());
        let layout = match rng.u8(..3) {
            0 => strided(offsets[0] + 1000, rng.usize(1..9), &[(); 3].map(|()| (rng.usize(1..5), rng.isize(-50..50)))),
            1 => Layout::indexed(rng.usize(1..9), offsets),
            _ => Layout::vector(offsets.map(|offset| (offset, rng.usize(..9)))),
        };
        let (layout, mut description, mut described) = (layout.unwrap(), Vec::new(), Vec::new());
        while described.len() < layout.len() {
            let len = layout.describe(described.len(), rng.usize(1..100), rng.usize(8..100), &mut description);
            let (part, bytes) = Layout::from_description(&description).unwrap();
            assert_eq!(bytes.len(), len);
            described.extend(part.chunks(bytes.start).flatten().take(len));
        }
        assert!(layout.chunks(0).flatten().eq(described), "{layout:?}");
    }
}
