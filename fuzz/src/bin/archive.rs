#![no_main]

use hone_lto::archive::{self, Place};
use hone_lto::mach_o::{self, Object};
use std::path::Path;

fn read_object(bytes: &[u8]) {
    if let Ok(object) = Object::parse(bytes) {
        let _ = object.patched(&|name| name.len() % 2 == 0, true);
    }
}

libfuzzer_sys::fuzz_target!(|whole: &[u8]| {
    for (_, range) in mach_o::parts(whole).unwrap_or_default() {
        let bytes = &whole[range];
        read_object(bytes);
        let Ok(members) = archive::members(Path::new("x.a"), bytes) else { continue };
        for member in &members {
            if let Place::Inside(range) = &member.place {
                read_object(&bytes[range.clone()]);
            }
        }
        let index = archive::index(bytes, &members).ok().flatten().unwrap_or_default();
        assert!(index.iter().all(|&(_, place)| place < members.len()));
    }
});
