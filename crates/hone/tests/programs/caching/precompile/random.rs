//! Random edits of comments, macros, includes and their order.

use super::{COMPILERS, ONE, precompiling};
use crate::sandbox::steps_and_seed;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// `@` becomes a number, so that no line clashes with its twin.
const LINES: [&str; 24] = [
    "#include <string>",
    "#include <vector>",
    "#include <memory>",
    "#include <algorithm>",
    "#include <sstream>",
    "#include <iostream>",
    "#include <cmath>",
    "#include <cassert>",
    "#include <stdlib.h>",
    "#include <iosfwd>",
    "#include \"a.h\"",
    "// A comment on std::vector, @.",
    "#define UNUSED_@ std::map",
    "#define NDEBUG",
    "#undef NDEBUG",
    "#define _GLIBCXX_ASSERTIONS 1",
    "#ifdef EOF\nint has_eof@ = 1;\n#endif",
    "#if __has_builtin(__builtin_trap)\n#include <vector>\n#endif",
    "double magnitude@(double x) { return abs(x); }",
    "int at@(std::vector<int> &all) { return all[@]; }",
    "int checked@(int n) { assert(n); return n; }",
    "void show@(std::ostream &out) { out << @; }",
    "int warns@() { int unused; return __LINE__; }",
    "int made@ = std::string(\"@\").size();",
];

#[test]
fn random_edits_give_the_code_and_the_messages_of_plain_compiles() {
    let (steps, seed) = steps_and_seed(14);
    for (offset, cc) in (0..).zip(COMPILERS) {
        let mut random =
            TestRng::from_seed(RngAlgorithm::ChaCha, &[(seed + offset).to_le_bytes(); 4].concat());
        let mut below = |limit: usize| random.next_u32() as usize % limit;
        let sandbox = precompiling(cc, "-O1 -Wall", ONE);
        let lines = |indices: &[usize]| {
            Vec::from_iter(indices.iter().map(|&it| LINES[it].replace('@', "0")))
        };
        let (mut files, mut precompiled) = ([lines(&[8, 11, 0]), lines(&[10, 1, 2, 7, 19, 20])], 0);
        for step in 1..=steps {
            let mut edited = files.clone();
            let file = &mut edited[below(2)];
            let taken = (below(2) == 0 && !file.is_empty()).then(|| file.remove(below(file.len())));
            let line =
                taken.unwrap_or_else(|| LINES[below(LINES.len())].replace('@', &step.to_string()));
            if below(5) > 0 {
                file.insert(below(file.len() + 1), line);
            }
            let [header, source] = edited.each_ref().map(|it| it.join("\n") + "\n");
            sandbox.write("a.h", &format!("#pragma once\n{header}")).write("a.cc", &source);
            let context = format!("{cc}, seed {seed}, step {step}:\n{header}----\n{source}");
            precompiled += u64::from(!sandbox.precompiled_as_plain(&context).is_empty());
            // An edit that fails is undone, or few later ones would compile.
            files = if sandbox.exists("a.o") { edited } else { files };
        }
        assert!(precompiled > 0, "{cc}, seed {seed}");
    }
}
