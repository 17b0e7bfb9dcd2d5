use super::*;

fn extent(ring: Range<u64>, archive: Range<u64>, archiving: bool) -> ChannelExtent {
    ChannelExtent {
        ring: Some(Extent { available: Seq(ring.start)..Seq(ring.end), ended: false }),
        archive: Some(ArchiveStatus { earliest: Seq(archive.start), next: Seq(archive.end), ended: true, archiving }),
    }
}

#[test]
fn each_edge_of_the_ring_and_the_archive_changes_the_location() {
    let (expired, archived) = (Location::Expired { end: Seq(10) }, Location::Archive { end: Seq(20) });
    for is_pending in [false, true] {
        let overwritten = Location::Overwritten { end: Seq(30), is_pending };
        assert_eq!(
            [9, 10, 19, 20, 29, 30, 39, 40].map(|seq| extent(30..40, 10..20, is_pending).find(Seq(seq))),
            [
                expired,
                archived,
                archived,
                overwritten,
                overwritten,
                Location::Ring,
                Location::Ring,
                Location::Unpublished
            ]
        );
    }
}

#[test]
fn what_the_ring_still_has_is_never_in_a_hole() {
    let longer_ring = extent(5..40, 10..40, true);
    assert_eq!(
        [1, 5, 10].map(|seq| longer_ring.find(Seq(seq))),
        [Location::Expired { end: Seq(5) }, Location::Ring, Location::Ring]
    );
    assert_eq!([1, 7].map(|seq| longer_ring.hole_end(Seq(seq), Seq(20))), [Seq(5), Seq(7)]);
    assert_eq!(extent(5..8, 1..40, true).hole_end(Seq(8), Seq(20)), Seq(20));
}

#[test]
fn the_later_of_the_two_says_whether_the_stream_has_ended_and_the_ring_wins_a_tie() {
    assert_eq!(extent(5..40, 10..40, true).whole(), Extent { available: Seq(5)..Seq(40), ended: false });
    assert_eq!(extent(5..39, 10..40, true).whole(), Extent { available: Seq(5)..Seq(40), ended: true });
}
