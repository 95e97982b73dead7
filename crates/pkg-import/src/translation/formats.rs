//! Which of Python's formats Starlark has itself, and which a recipe's `str_format` and `percent` add.

/// Each field of a template for `format`.
fn fields(template: &str) -> Vec<String> {
    let single = template.replace("{{", "");
    single.split('{').skip(1).filter_map(|it| Some(it.split('}').next()?.to_owned())).collect()
}

pub fn is_plain(template: &str) -> bool {
    fields(template).iter().all(|it| !it.contains([':', '!', '.', '[']))
}

pub fn is_known(template: &str) -> bool {
    fields(template).iter().all(|field| {
        let (name, form) = field.split_once(':').unwrap_or((field, ""));
        !name.contains(['!', '.', '[']) && is_known_form(form)
    })
}

/// What follows the colon: a side, a width, and `d` or `s`.
pub fn is_known_form(form: &str) -> bool {
    let width = form.trim_start_matches(['<', '>']).trim_end_matches(['d', 's']);
    width.bytes().all(|it| it.is_ascii_digit())
}

fn conversions(template: &str) -> Vec<String> {
    template.replace("%%", "").split('%').skip(1).map(Into::into).collect()
}

pub fn is_plain_percent(template: &str) -> bool {
    conversions(template).iter().all(|it| it.starts_with(['s', 'd']))
}

pub fn is_known_percent(template: &str) -> bool {
    conversions(template).iter().all(|it| {
        let unnamed =
            it.strip_prefix('(').and_then(|it| it.split_once(')')).map_or(&**it, |it| it.1);
        unnamed
            .trim_start_matches(|c: char| c == '-' || c.is_ascii_digit())
            .starts_with(['s', 'd', 'i'])
    })
}
