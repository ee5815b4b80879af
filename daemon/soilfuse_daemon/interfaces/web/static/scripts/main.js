// The views, under the banner of safety.js. Each module sets itself up as it loads.

import "./header.js";
import "./signals.js";
import "./theme.js";
import "./views/jobs.js";
import "./views/measure.js";
import "./views/samples.js";
import "./views/field.js";
import "./views/finish.js";
import "./views/station.js";
import { command, onTap } from "./answers.js";
import { drivesVisnir, isBusy, onState } from "./link.js";
import { startRouting } from "./router.js";

for (const button of document.querySelectorAll("[data-command]")) onTap(button, () => command(button, button.dataset.command));

onState(() => {
  for (const button of document.querySelectorAll("[data-idle]")) button.disabled = isBusy();
  for (const part of document.querySelectorAll("[data-needs-visnir]")) part.hidden = !drivesVisnir();
  startRouting();
});
