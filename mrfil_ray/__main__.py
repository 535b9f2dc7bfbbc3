from mrfil_ray.cli.main import main

main()
