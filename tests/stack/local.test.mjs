// The story against `trama serve`.

import { test } from "node:test";
import { serve } from "./lib/serve.mjs";
import { withCleanup } from "./lib/workspace.mjs";
import { tellStory } from "./story.mjs";

test("in one process", (t) => withCleanup(async (defer) => void (await tellStory(t, defer, await serve(defer)))));
