from timeomni.cli import main

main()
