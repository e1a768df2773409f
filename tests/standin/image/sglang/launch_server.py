from standin_engine import main

main("sglang")
