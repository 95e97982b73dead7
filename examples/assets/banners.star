"""Renders each banner of a list, as an action of its own."""

def _banners(ctx: Context) -> list[Provider]:
    plan = ctx.actions.declare_output("plan.json")
    values = {"planner": ctx.attrs.planner, "list": ctx.attrs.list, "plan": plan.as_output()}
    ctx.actions.run(shell_command("awk -f $planner $list > $plan", values), category = "plan")
    directory = ctx.actions.declare_output("banners", dir = True)

    def render_all(ctx: Context, contents: dict[Artifact, ArtifactContent], outputs: dict[Artifact, Artifact]) -> None:
        rendered = {}
        for entry in contents[plan].read_json():
            output = ctx.actions.declare_output("rendered/" + entry["name"])
            command = [ctx.attrs.renderer[RunInfo], entry["border"], entry["text"], output.as_output()]
            ctx.actions.run(command, category = "render", identifier = entry["name"])
            rendered[entry["name"] + ".txt"] = output
        ctx.actions.symlinked_dir(outputs[directory], rendered)

    ctx.actions.dynamic_output(dynamic = [plan], outputs = [directory.as_output()], f = render_all)
    return [DefaultInfo(default_output = directory)]

banners = rule(
    impl = _banners,
    attrs = {
        "list": attrs.source(doc = "Each line is a name, a character for the border, and the text."),
        "planner": attrs.source(doc = "An awk script that turns the list into JSON."),
        "renderer": attrs.exec_dep(doc = "Takes the border, the text, and a file to write."),
    },
)
