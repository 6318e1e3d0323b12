//! Heap use as requests grow, and as conversations come and go through one compiler.

mod agent;

use agent::{SIZES, request, source_lines};
use peak_alloc::PeakAlloc;
use tersec::Compiler;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const ROUNDS: usize = 5;
const CONVERSATIONS: usize = 200;
const TURNS: usize = 10;

fn main() -> tersec::Result<()> {
    let code = source_lines();
    let compiler = Compiler::new();
    // The tokenizer's vocabulary is loaded once for the process.
    compiler.count(&request(&code, 1, 1).to_string())?;

    for (name, turns, lines) in SIZES {
        let body = request(&code, turns, lines).to_string();
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        compiler.compile(&body)?;
        let peak = HEAP.peak_usage() - before;
        println!("{name}: the peak is {:.1} times the body", peak as f64 / body.len() as f64);
    }

    let mut first = None;
    for round in 0..ROUNDS {
        let mut conversations: Vec<_> = (0..CONVERSATIONS).map(|_| compiler.conversation()).collect();
        for turn in 1..=TURNS {
            for (id, conversation) in (round * CONVERSATIONS..).zip(&mut conversations) {
                if (id + turn).is_multiple_of(7) {
                    *conversation = compiler.restore(&conversation.save())?;
                }
                conversation.compile(&request(&code[id..], turn, 16).to_string())?;
            }
        }
        drop(conversations);
        let held = HEAP.current_usage() as f64;
        let compiles = (round + 1) * CONVERSATIONS * TURNS;
        println!(
            "after {compiles} compiles: {:.4} of the first round's heap",
            held / *first.get_or_insert(held)
        );
    }
    Ok(())
}
