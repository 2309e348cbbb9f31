// Dragging a task to another column, or before another task. Its status menu does the first by keyboard.

import { call, on, report } from "./page.js";
import { redraw } from "./refresh.js";

/** @type {HTMLElement | undefined} */
let dragged;

on("dragstart", ".ticket", (ticket) => (dragged = ticket));
on("dragend", ".ticket", () => (dragged = undefined));
on("dragover", "[data-status]", (_, event) => dragged && event.preventDefault());
on("drop", "[data-status]", async (column, event) => {
  event.preventDefault();
  const [ticket, below] = [dragged, /** @type {HTMLElement} */ (event.target).closest(".ticket")];
  if (!ticket || below === ticket) return;
  const taskId = ticket.dataset.task;
  try {
    if (!column.contains(ticket)) await call("update_task", { taskId, status: column.dataset.status });
    if (below) await call("reorder_task", { taskId, beforeId: below.getAttribute("data-task") });
  } catch (error) {
    report(ticket, error);
  }
  redraw("main");
});
