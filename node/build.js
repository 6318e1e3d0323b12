// Makes `dist` from the sources and a native library that Cargo has built.
// Usage: npm run build -- ../target/release/libtersec_node.so

import { execSync } from "node:child_process";
import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const addon = `./dist/tersec.${process.platform}-${process.arch}.node`;
rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
copyFileSync(process.argv[2], addon);
writeFileSync("src/types.ts", createRequire(import.meta.url)(addon).types());
execSync("tsc", { stdio: "inherit" });
