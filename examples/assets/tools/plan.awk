function quoted(text) {
    gsub(/[\\"]/, "\\\\&", text)
    return "\"" text "\""
}

BEGIN { printf "[" }
{ sub(/\r$/, "") }
NF >= 3 {
    name = $1; border = $2; $1 = $2 = ""
    printf "%s\n{\"name\": %s, \"border\": %s, \"text\": %s}", count++ ? "," : "", quoted(name), quoted(border), quoted(substr($0, 3))
}
END { print "\n]" }
