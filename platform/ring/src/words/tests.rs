use loom::sync::{Arc, atomic::AtomicU64};

use super::{Ordering, Word, Words, atomic::AtomicUsize};

impl Word for AtomicU64 {
    fn get(&self) -> u64 {
        self.load(Ordering::Relaxed)
    }

    fn set(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    fn fence(order: Ordering) {
        loom::sync::atomic::fence(order);
    }
}

fn words(memory: &[AtomicU64; 4]) -> Words<'_, AtomicU64> {
    Words { head: &memory[0], tail: &memory[1], data: &memory[2..] }
}

#[test]
fn a_reader_gets_the_record_it_asked_for_or_learns_that_it_was_lapped() {
    static TRUSTED: AtomicUsize = AtomicUsize::new(0);
    static TORN: AtomicUsize = AtomicUsize::new(0);
    loom::model(|| {
        let memory = Arc::new([0; 4].map(AtomicU64::new));
        let shared = memory.clone();
        let reader = loom::thread::spawn(move || {
            let (ring, mut copy) = (words(&shared), [0; 16]);
            let Some(last) = ring.head().checked_sub(16) else { return };
            if ring.read(last, &mut copy) {
                assert_eq!(copy, [last as u8 + 1; 16]);
                TRUSTED.fetch_add(1, Ordering::Relaxed);
            } else if copy[0] != copy[15] {
                TORN.fetch_add(1, Ordering::Relaxed);
            }
        });
        let ring = words(&memory);
        for position in [0, 16] {
            ring.retire(position);
            ring.write(position, &[position as u8 + 1; 16]);
            ring.publish(position + 16);
        }
        reader.join().unwrap();
    });
    assert!(TRUSTED.load(Ordering::Relaxed) > 0 && TORN.load(Ordering::Relaxed) > 0);
}
