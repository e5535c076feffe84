//! Changes to a script that keep most of its sense.

use fastrand::Rng;

use super::script;

/// Where arithmetic breaks.
const NUMBERS: [&str; 12] = [
    "",
    "0",
    "1",
    "2",
    "-1",
    "65536",
    "2147483647",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551614",
    "18446744073709551615",
];
const WORDS: [&str; 7] = ["", "*", ">", "é世界", "\u{1b}[2J", "null", "{}"];

pub fn mutate(script: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut lines: Vec<_> = script::lines(script).map(<[u8]>::to_vec).collect();
    for _ in 0..rng.usize(1..=8) {
        let (one, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        let line = &mut lines[one];
        match rng.u8(..10) {
            0 => line.clear(),
            1 => lines.swap(one, other),
            2 => lines.insert(other, lines[one].clone()),
            3 => lines.insert(other, vec![rng.u8(..), rng.u8(..8), rng.u8(..)]),
            // Another act, connection or pause.
            4 => {
                line.iter_mut().take(3).skip(rng.usize(..3)).take(1).for_each(|it| *it = rng.u8(..))
            }
            5 => replace_run(line, u8::is_ascii_alphabetic, &WORDS, rng),
            _ => replace_run(line, u8::is_ascii_digit, &NUMBERS, rng),
        }
    }
    script::join(&lines)
}

fn replace_run(line: &mut Vec<u8>, is_part: fn(&u8) -> bool, others: &[&str], rng: &mut Rng) {
    let starts = (1..line.len()).filter(|at| is_part(&line[*at]) && !is_part(&line[at - 1]));
    if let Some(start) = rng.choice(starts.collect::<Vec<_>>()) {
        let length = line[start..].iter().take_while(|byte| is_part(byte)).count();
        line.splice(start..start + length, others[rng.usize(..others.len())].bytes());
    }
}
