//! Tells a search of `PATH` from other look-ups. What counts is the program that it finds: were
//! `PATH` itself an input, every new shell would rebuild everything.

use hone_base::path;

pub struct PathSearch<'a> {
    directories: &'a [Vec<u8>],
    /// A search starts at one of this many. Some programs skip those that are relative.
    starts: usize,
    current: Option<Current>,
    /// The names that were searched for.
    pub names: Vec<Vec<u8>>,
    /// One for each look-up that was a step of a search.
    pub steps: Vec<usize>,
}

struct Current {
    name: Vec<u8>,
    position: usize,
    /// Look-ups in the first directory, which are steps only if the search goes on.
    first_steps: Option<Vec<usize>>,
}

impl<'a> PathSearch<'a> {
    pub fn new(directories: &'a [Vec<u8>]) -> Self {
        let starts = 1 + directories.iter().take_while(|it| !it.starts_with(b"/")).count();
        Self { directories, starts, current: None, names: Vec::new(), steps: Vec::new() }
    }

    /// `lookup` is the caller's number for `file`.
    pub fn on_access(&mut self, file: &[u8], lookup: usize, is_program: bool) {
        let (directory, name) = path::split(file);
        let position_from = |start: usize| {
            let is_it = |it: &Vec<u8>| it == directory.unwrap_or(b".");
            Some(start + self.directories[start..].iter().position(is_it)?)
        };
        if let Some(current) = self.current.as_mut().filter(|current| current.name == name)
            && let Some(position) = position_from(current.position)
        {
            let has_moved = std::mem::replace(&mut current.position, position) != position;
            match &mut current.first_steps {
                Some(steps) if !has_moved => return steps.push(lookup),
                steps => self.steps.extend(steps.take().into_iter().flatten().chain([lookup])),
            }
        } else if let Some(position) = position_from(0).filter(|&position| position < self.starts) {
            self.current =
                Some(Current { name: name.to_vec(), position, first_steps: Some(vec![lookup]) });
            if !is_program {
                return;
            }
        } else {
            return;
        }
        if !self.names.iter().any(|known| known == name) {
            self.names.push(name.to_vec());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_look_ups_that_walk_the_path_are_a_search() {
        let directories = [&b"/a"[..], b"/b", b"/c"].map(Vec::from);
        let mut search = PathSearch::new(&directories);
        let lookups = ["/a/x.h", "/b/y", "/a/as", "/a/as", "/lib/z", "/b/as", "/c/as", "/a/ld"];
        for (index, file) in lookups.iter().enumerate() {
            search.on_access(file.as_bytes(), index, index > 5);
        }
        assert_eq!(search.names, [b"as", b"ld"]);
        assert_eq!(search.steps, [2, 3, 5, 6]);
    }
}
