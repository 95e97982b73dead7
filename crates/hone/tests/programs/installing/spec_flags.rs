//! The flags that a spec gives to the compilers of packages.

use super::Yard;

#[test]
fn flags_reach_their_package_and_with_two_signs_its_libraries() {
    let yard = Yard::new();
    let default = "#ifndef N\n#define N 1\n#endif\n";
    let makefile = "all:\n\t$(CC) -c base.c\n\tar rc libbase.a base.o\ninstall:\n\tinstall -D libbase.a $(DESTDIR)$(PREFIX)/lib/libbase.a\n";
    let source = format!("{default}int base(void) {{ return N; }}\n");
    yard.package("base", "makefile", &[("Makefile", makefile), ("base.c", &source)], "");
    yard.library(
        "top",
        &format!("{default}int base(void);"),
        "10 * N + base()",
        "depends_on('base')",
    );
    yard.write(
        "a.c",
        "#include <stdio.h>\n#include <top.h>\nint main(void) { printf(\"%d\", top()); }\n",
    );
    for (spec, expected) in [("top cflags=-DN=2", "21"), ("top cppflags==-DN=3", "33")] {
        yard.write(
            "BUILD.hone",
            &format!("cc_binary('app', srcs = ['a.c'], deps = [dependency('{spec}')])"),
        );
        assert_eq!(yard.ok("hone run app"), expected);
    }
    assert_eq!(yard.ok("hone pkg list top cflags=-DN=2").lines().count(), 1);
}
