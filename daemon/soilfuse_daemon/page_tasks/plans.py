"""A job's plan and its report."""

from soilfuse_daemon.commands.dispatch import Reply
from soilfuse_daemon.fields.pictures.classes import rate_classes
from soilfuse_daemon.interfaces.web.tasks import KeepRule, PlanFile, Report, RuleChoice, ShowPlan
from soilfuse_daemon.page_tasks.desk import Desk
from soilfuse_daemon.page_tasks.maps import all_maps, mapper_for
from soilfuse_daemon.page_tasks.pictures import picture
from soilfuse_daemon.plans.own_rules import keep_rule, rule_to_read
from soilfuse_daemon.plans.plan import make_plan
from soilfuse_daemon.plans.plan_files import Format, write_plan
from soilfuse_daemon.plans.rule import Rule

_TASK_DATA: dict[str, Format] = {"isoxml": "isoxml", "isoxml-1": "isoxml-1"}


def keep(task: KeepRule, desk: Desk) -> Reply:
    name = keep_rule(desk.store.folder, desk.uploaded()[0])
    return Reply(f"The station keeps the rule as {name}.", {"name": name})


def show(task: ShowPlan, desk: Desk) -> Reply:
    rule = _rule(task.rule, desk)
    plan = make_plan(mapper_for(task, desk), rule)
    rates = plan.rates.values
    shown = {
        "total": plan.total_text(plan.total),
        "product": rule.file.product,
        "unit": rule.unit.text,
        "is_flat_advised": plan.is_flat_advised,
        "sentences": plan.sentences(),
        "trust": {each.title: each.verdict.trust() for each in plan.maps.maps},
        "picture": picture(plan.grid, rates, rate_classes(rates), plan.is_blank),
    }
    return Reply("\n".join(plan.maps.notes), shown)


def write(task: PlanFile, desk: Desk) -> Reply:
    rule, mapper, stated = _rule(task.rule, desk), mapper_for(task, desk), _TASK_DATA.get(task.format)
    names = [task.job, rule.file.product, *(["taskdata"] if stated else [])]
    out = desk.download(*names, ending="zip" if stated else task.format)
    return Reply(write_plan(make_plan(mapper, rule), mapper.details, out, stated, task.width_m))


def report(task: Report, desk: Desk) -> Reply:
    from soilfuse_daemon.plans.report import write_report  # matplotlib is slow to load

    mapper = mapper_for(task, desk)
    plan = make_plan(mapper, _rule(task.rule, desk)) if task.rule else None
    write_report(all_maps(mapper), plan, mapper.details, desk.download(task.job, "report", ending="pdf"))
    return Reply("It has the maps, and the plan." if plan else "It has the maps, and no plan.")


def _rule(choice: RuleChoice, desk: Desk) -> Rule:
    return Rule(rule_to_read(desk.store.folder, choice.name), choice.settings, choice.inputs)
