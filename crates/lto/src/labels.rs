//! Gives string literals their own names again, in the objects that were made from labelled copies.

use crate::bitcode::{Label, Literal};
use crate::modules::Module;
use crate::part::Part;
use crate::{elf, elf_names};
use foldhash::HashMap;

/// The modules of one link that have labels, by the numbers in the names of their promoted locals.
pub struct Labels<'a>(HashMap<u64, &'a Module>);

impl<'a> Labels<'a> {
    pub fn of(part: &'a Part) -> Self {
        let objects = part.plan.thin.iter().map(|&object| &part.unpacked.objects[object]);
        let modules = objects.filter_map(|object| Some(&**object.module()?));
        let labelled = modules.filter(|module| !module.literals().is_empty());
        Self(labelled.map(|module| (module.promotion_number, module)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The object as the original of `module` would have given it. `None` if it has no label.
    pub fn restore(&self, module: &Module, object: &[u8]) -> object::Result<Option<Vec<u8>>> {
        if self.is_empty() {
            return Ok(None);
        }
        elf_names::renamed(&elf::Object::parse(object)?, &|name| self.original(module, name))
    }

    /// The name of a symbol or section may have more on either side of a label.
    fn original(&self, module: &Module, name: &[u8]) -> Option<Vec<u8>> {
        let (before, rest) =
            name.split_at(name.iter().position(|&it| Literal::may_start_label(it))?);
        let (label, after): (&Label, _) = rest.split_first_chunk()?;
        let owner = match after.strip_prefix(b".llvm.") {
            Some(rest) => {
                let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
                self.0.get(&str::from_utf8(digits).ok()?.parse().ok()?)?
            }
            None => module,
        };
        let literals = owner.literals();
        let place = literals.binary_search_by_key(label, |literal| literal.label).ok()?;
        Some([before, &literals[place].name, after].concat())
    }
}
