from pydantic import BaseModel, Field


class Signup(BaseModel):
    name: str = Field(min_length=1)
    age: int = Field(ge=18)
    plan: str = "free"


def welcome(signup: Signup, greeting: str) -> dict:
    return {"text": f"{greeting}, {signup.name}", "plan": signup.plan}
